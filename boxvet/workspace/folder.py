"""The workspace: one movable folder with the settings, the ledger and the image store."""

import copy
import errno
import os
import shutil
import sqlite3
import weakref
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from boxvet.arguments import as_list
from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.layout import CONFIG_FILE, LEDGER_FILE, LINKS_PARTED, SERVED_FOLDER, STORE_FOLDER
from boxvet.suggestions import command_line
from boxvet.workspace.config import Config, PolicySettings, read_config
from boxvet.workspace.full_disk import if_the_disk_allows, is_refused_write
from boxvet.workspace.ledger import Ledger, Transaction
from boxvet.workspace.ledger.connection import connect_to_ledger, read_without_writing
from boxvet.workspace.ledger.tables.images import LabelledImage
from boxvet.workspace.locks import Lock, PoolLock
from boxvet.workspace.old_links import part_links
from boxvet.workspace.store import ImageStore

SPLITS = ("train", "val", "test")


def default_root() -> Path:
    """The folder that BOXVET_WORKSPACE names, else the current one or its nearest parent that is a workspace."""
    here = Path.cwd()
    nearest = (folder for folder in (here, *here.parents) if (folder / LEDGER_FILE).is_file())
    return Path(os.environ.get("BOXVET_WORKSPACE") or next(nearest, here))


def shared_root() -> Path | None:
    """The folder that an existing server has, under the same path, as its LOCAL_FILES_DOCUMENT_ROOT."""
    named = os.environ.get("BOXVET_SHARED_IMAGES", "").strip()
    return Path(os.path.abspath(os.path.expanduser(named))) if named else None


class Workspace:
    """An open workspace. Each thread needs one of its own."""

    def __init__(self, root: Path | str, ledger_file: str = LEDGER_FILE) -> None:
        self.root = Path(root).expanduser().resolve()
        if not (self.root / ledger_file).is_file():
            raise BoxvetError(
                f"{self.root} is not a boxvet workspace: it has no {ledger_file}. "
                "Name one with -w DIR, or make one with `boxvet init DATASET`."
            )
        settings = self.root / CONFIG_FILE
        self.config = read_config(settings) if settings.exists() else Config()
        self.is_read_only = False
        """The disk was full or read-only when the workspace was opened, so it can be read but not changed."""
        self.is_in_memory = False
        """It is a copy from `in_memory`, for which no file is to be written."""
        try:
            self._use(Ledger(connect_to_ledger(self.root / ledger_file)))
        except sqlite3.OperationalError as error:
            if not is_refused_write(error):
                raise
            self.is_read_only = True
            self._use(Ledger(read_without_writing(self.root / ledger_file)))
        if ledger_file == LEDGER_FILE and not self.is_read_only:
            self.part_old_links()

    def _use(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._close = weakref.finalize(self, ledger.close)
        self.store = ImageStore(self.root / STORE_FOLDER, ledger)

    def part_old_links(self) -> None:
        """Done once: no later command links to the store or to a served picture."""
        if (self.root / LINKS_PARTED).exists():
            return
        folders = [self.store.folder, self.root / SERVED_FOLDER]
        if shared := shared_root():
            folders.append(shared / self.id)
        with if_the_disk_allows("Pools and mixes may still share their bytes with the store"), self.lock("links"):
            part_links(folders)
            (self.root / LINKS_PARTED).touch()

    def in_memory(self) -> Workspace:
        """The same workspace with a copy of the ledger, whose changes last until it is closed."""
        twin = copy.copy(self)
        twin.is_in_memory = True
        twin._use(self.ledger.copy_in_memory())
        return twin

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Workspace:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @classmethod
    def find(cls) -> Workspace:
        return cls(default_root())

    @cached_property
    def id(self) -> str:
        return self.ledger.real.description().workspace_id

    @cached_property
    def dataset_name(self) -> str:
        return self.ledger.real.description().name

    @cached_property
    def classes(self) -> list[str]:
        return self.ledger.real.classes()

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder on the workspace's disk. What a killed command left there is cleared."""
        with self.lock("scratch"):
            folder = self.root / ".scratch"
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def real_images(self, split: str) -> list[LabelledImage]:
        return self.ledger.real.labelled(split)

    def real_labels(self, split: str) -> list[str]:
        """Each image's YOLO rows, which are quicker to read than the images."""
        return self.ledger.real.labels(split)

    def pools(self, only: Sequence[str] = ()) -> list[str]:
        """The names of all pools, or of those in `only`, which must exist."""
        names = self.ledger.pools.names()
        wanted = list(dict.fromkeys(as_list(only)))
        if unknown := [name for name in wanted if name not in names]:
            making = command_line("prelabel", "IMAGES", "--pool", unknown[0])
            remedy = f"The pools are: {', '.join(names)}." if names else f"Make it with `{making}`."
            raise BoxvetError(f"There is no pool named {unknown[0]}. {remedy}")
        return wanted or names

    def check_pool(self, pool: str) -> None:
        """Refuses a name that no pool has."""
        self.pools([pool])

    def pool_folder(self, pool: str) -> Path:
        return self.root / "pools" / pool

    def policy(self, pool: str) -> PolicySettings:
        return self.config.policy.overridden(**self.ledger.pools.get(pool).policy_options)

    def transaction(self) -> AbstractContextManager[Transaction]:
        return self.ledger.transaction()

    @contextmanager
    def lock_pool(self, pool: str) -> Iterator[PoolLock]:
        with self.lock(f"pool-{pool}"):
            yield PoolLock(self, pool)

    @contextmanager
    def lock(self, subject: str) -> Iterator[Lock]:
        """Keeps other commands off `subject`, and waits for them if need be."""
        with self.try_lock(subject, seconds=10) as held:
            if held:
                yield Lock(self)
                return
        note(f"Waiting for another boxvet command that is working on {subject}.")
        with self.try_lock(subject, seconds=-1):
            yield Lock(self)

    @contextmanager
    def try_lock(self, subject: str, seconds: float = 0) -> Iterator[bool]:
        """Yields whether the lock came in time."""
        if self.is_in_memory:
            yield True  # No other command sees this ledger.
            return
        if self.is_read_only:
            # Whoever takes a lock is about to change something that the ledger could not record.
            raise OSError(errno.EROFS, "The workspace cannot be written to", str(self.root))
        (self.root / ".locks").mkdir(exist_ok=True)
        lock = FileLock(self.root / ".locks" / subject)
        with suppress(Timeout):
            lock.acquire(timeout=seconds)
        try:
            yield lock.is_locked
        finally:
            lock.release()
