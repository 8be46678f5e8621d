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
from boxvet.workspace.ledger import Ledger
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
    settings = config.score.overridden(
        encoders=encoders, dinov2=dinov2, inception=inception, size=size, trials=trials, seed=seed
    )
    folders = [Path(one).expanduser() for one in as_list(synthetic)]
    if not folders:
        raise BoxvetError("Name at least one folder of synthetic images.")
    if out is not None:
        out = Path(out).expanduser()
        out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch, closing(Ledger.in_memory()) as ledger:
        store = ImageStore(Path(scratch, "store"), ledger)
        training = _read(Path(real).expanduser(), store)
        sets = [_synthetic_set(name, folder, store) for name, folder in _named(folders).items()]
        testing = [] if held_out is None else _read(Path(held_out).expanduser(), store)
        if held_out is None and not whole:
            training.sort(key=lambda picture: shuffle_key(picture.view.image, "held out"))
            count = int(_HELD_OUT_SHARE * len(training))
            testing, training = training[:count], training[count:]
        sample_size = None if whole else _sample_size(settings.size, len(training), sets)
        sampler = Sampler(sample_size, settings.trials, settings.seed)
        compute = Compute(config.device, config.precision)
        scored = score_sets(
            training, testing, sets, sampler, settings, Path.cwd(), cache_folder() / "embeddings", compute
        )
    if out is not None:
        scored.write(out)
    return scored


def _sample_size(wanted: int | None, real_count: int, sets: Sequence[ImageSet]) -> int:
    """By default, the most that every set can supply. The real one must supply two, to be compared with itself."""
    set_sizes = [len(image_set.pictures) for image_set in sets if not image_set.problem]
    size = wanted or min([real_count // 2, _LARGEST_SAMPLE, *set_sizes])
    return max(1, min(size, real_count))


def _named(folders: Sequence[Path]) -> dict[str, Path]:
    """Folders by their own names, or by their paths if two have one name or one is named like the real set."""
    names = [folder.resolve().name for folder in folders]
    if REAL in names or len(set(names)) < len(names):
        names = [f"./{folder}" if str(folder) == REAL else str(folder) for folder in folders]
    return dict(zip(map(printable, names), folders, strict=True))


def _synthetic_set(name: str, folder: Path, store: ImageStore) -> ImageSet:
    is_empty = folder.is_dir() and not any(folder.iterdir())
    pictures = [] if is_empty else _read(folder, store)
    # A tiny set is not scored, as it would drag every other set's sample down to its own size.
    problem = f"it has {len(pictures)} images, and needs {_SMALLEST_SET}" if len(pictures) < _SMALLEST_SET else None
    return ImageSet(name, None, pictures, problem)


def _read(path: Path, store: ImageStore) -> list[Picture]:
    """Duplicates are kept, since a generator that repeats itself should score worse."""
    with tempfile.TemporaryDirectory(dir=cache_folder()) as unpacked:
        found = find_generated(path, Path(unpacked))
        sources = found.sources()
        outcomes = store.add(map(Incoming, found.pictures()), len(sources))
        pictures = []
        for source, taken in zip(sources, outcomes, strict=True):
            if isinstance(taken, Taken):
                image = taken.image
                pictures.append(Picture(View(image.id, store.location(image.name)), source, image.width, image.height))
            else:
                note(f"{source} in {path} is left out: {taken}.")
    if not pictures:
        raise BoxvetError(f"No image in {path} can be read.")
    return pictures
