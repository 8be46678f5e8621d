"""Parts the hard links by which earlier releases put stored pictures into pools, mixes and served folders."""

import errno
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from boxvet.console import tracked
from boxvet.files import replacing, walk

_LEFT_FREE = 100 << 20


def part_links(folders: Iterable[Path]) -> None:
    """Give each file in these folders bytes of its own. That also parts links that were moved or copied elsewhere."""
    for folder in filter(Path.is_dir, folders):
        linked = [file for file in walk(folder) if os.stat(file).st_nlink > 1]
        needed = sum(map(os.path.getsize, linked))
        # Filling the disk would stop every other command.
        if linked and shutil.disk_usage(folder).free < needed + _LEFT_FREE:
            raise OSError(errno.ENOSPC, f"{(needed + _LEFT_FREE) / 1e9:.1f} GB must be free")
        for file in tracked(f"Parting the pictures of {folder.name} from their hard links", linked):
            with replacing(Path(file)) as temporary:
                shutil.copy2(file, temporary)
