"""Brings up to date the defaults that an earlier `init` wrote into `boxvet.toml`.

`init` writes every default into the file, where it would outlive a better one. Such a line is recognised together
with the comment above it, and both are replaced. So this happens once, and a value that is set afterwards stays.
"""

from pathlib import Path

from boxvet.console import note
from boxvet.files import write_file
from boxvet.workspace.full_disk import if_the_disk_allows

_REPLACEMENTS = {
    "# A box is wrong if the reviewer's has less than this IoU with it.\nwrong_iou = 0.5\n": (
        "# A box is wrong below this IoU with the reviewer's. Small objects may slip by 2 px.\nwrong_iou = 0.75\n"
    ),
    "# Also train on repeated real images at each ratio, to tell more data from more steps.\ncontrol = false\n": (
        "# Also train on repeated real images at each ratio. Help is claimed only against them.\ncontrol = true\n"
    ),
}


def with_new_defaults(path: Path) -> str:
    """The text of the settings, which is written back if it had an old default."""
    text = path.read_text(encoding="utf-8-sig")
    for old, new in _REPLACEMENTS.items():
        if old in text:
            text = text.replace(old, new)
            note(f"The old default {old.splitlines()[-1]} in {path} is replaced by {new.splitlines()[-1]}.")
            with if_the_disk_allows(f"{path} keeps an old default, and the new one is used"):
                write_file(path.resolve(), text)
    return text
