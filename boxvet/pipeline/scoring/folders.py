"""Scores plain folders of images, with no workspace."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from boxvet.arguments import as_list
from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.files import cache_folder, printable
from boxvet.formats.generated import find_generated
from boxvet.labeling.pool.contents import REAL
from boxvet.models.encoders import View
from boxvet.models.runtime.devices import Compute
from boxvet.pipeline.scoring.samples import ImageSet, Picture, Sampler
from boxvet.pipeline.scoring.table import Scored, score_sets
from boxvet.shuffle import shuffle_key
from boxvet.workspace.config import Config
from boxvet.workspace.ledger import connection as ledger
from boxvet.workspace.store import ImageStore, Incoming, Taken

_HELD_OUT_SHARE = 0.2
_LARGEST_SAMPLE, _SMALLEST_SET = 1000, 10


def score_folders(
    real: Path | str,
    synthetic: Sequence[Path | str] | Path | str,
    *,
    held_out: Path | str | None = None,
    out: Path | str | None = None,
    whole: bool = False,
    encoders: Sequence[str] | None = None,
    dinov2: str | None = None,
    inception: str | None = None,
    size: int | None = None,
    trials: int | None = None,
    seed: int | None = None,
    precision: str | None = None,
) -> Scored:
    """The embedding metrics of each synthetic folder, zip or .npz. With `out`, the tables are written there.

    Samples of one size are compared, and with no `held_out` a fifth of the real images is held out. With `whole`,
    all images of each set are compared, once.
    """
    config = Config().overridden(precision=precision)
    options = {"encoders": encoders, "dinov2": dinov2, "inception": inception, "size": size, "trials": trials}
    settings = config.score.overridden(**options, seed=seed)
    folders = [Path(one).expanduser() for one in as_list(synthetic)]
    if not folders:
        raise BoxvetError("Name at least one folder of synthetic images.")
    if out is not None:
        (out := Path(out).expanduser()).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch, closing(ledger.connect(Path(":memory:"))) as db:
        store = ImageStore(Path(scratch, "store"), db)
        training = _read(Path(real).expanduser(), store)
        sets = [_synthetic_set(name, folder, store) for name, folder in _named(folders).items()]
        testing = [] if held_out is None else _read(Path(held_out).expanduser(), store)
        if held_out is None and not whole:
            training.sort(key=lambda picture: shuffle_key(picture.view.image, "held out"))
            count = int(_HELD_OUT_SHARE * len(training))
            testing, training = training[:count], training[count:]
        sizes = [len(own.pictures) for own in sets if not own.problem]
        matched = min(settings.size or min([len(training) // 2, _LARGEST_SAMPLE, *sizes]), len(training))
        sampler = Sampler(None if whole else max(matched, 1), settings.trials, settings.seed)
        compute = Compute(config.device, config.precision)
        scored = score_sets(
            training, testing, sets, sampler, settings, Path.cwd(), cache_folder() / "embeddings", compute
        )
    if out is not None:
        scored.write(out)
    return scored


def _named(folders: Sequence[Path]) -> dict[str, Path]:
    """By their last part, unless two would share it."""
    names = [folder.resolve().name for folder in folders]
    if len({*names, REAL}) <= len(names):
        names = [f"./{folder}" if str(folder) == REAL else str(folder) for folder in folders]
    return dict(zip(map(printable, names), folders, strict=True))


def _synthetic_set(name: str, folder: Path, store: ImageStore) -> ImageSet:
    pictures = [] if folder.is_dir() and not any(folder.iterdir()) else _read(folder, store)
    # It would drag every other set's sample down to its own size.
    problem = f"it has {len(pictures)} images, and needs {_SMALLEST_SET}" if len(pictures) < _SMALLEST_SET else None
    return ImageSet(name, None, pictures, problem)


def _read(path: Path, store: ImageStore) -> list[Picture]:
    """Copies stay, since repeating itself is one of a generator's faults."""
    with tempfile.TemporaryDirectory(dir=cache_folder()) as unpacked:
        found = find_generated(path, Path(unpacked))
        sources, pictures = found.sources(), []
        for source, taken in zip(sources, store.add(map(Incoming, found.pictures()), len(sources)), strict=True):
            if isinstance(taken, Taken):
                image = taken.image
                pictures.append(Picture(View(image.id, store.location(image.name)), source, image.width, image.height))
            else:
                note(f"{source} in {path} is left out: {taken}.")
    if not pictures:
        raise BoxvetError(f"No image in {path} can be read.")
    return pictures
