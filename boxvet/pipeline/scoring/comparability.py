"""Differences in size and compression, which move embedding scores though no detector would mind."""

import statistics
from collections.abc import Sequence

from PIL import Image

from boxvet.pipeline.scoring.samples import Picture

_FILES_LOOKED_AT = 40
_SIZE_FACTOR, _COARSENESS_FACTOR = 1.25, 2


def differences(name: str, real: Sequence[Picture], synthetic: Sequence[Picture]) -> list[str]:
    found = []
    ours, theirs = _typical_side(real), _typical_side(synthetic)
    if max(ours, theirs) > _SIZE_FACTOR * min(ours, theirs):
        found.append(f"resolution (about {theirs:.0f} px against {ours:.0f})")
    ours, theirs = _coarseness(real), _coarseness(synthetic)
    if max(ours, theirs) > _COARSENESS_FACTOR * min(ours, theirs):
        found.append(f"compression ({_describe(theirs)} against {_describe(ours)})")
    return [f"{name} and the real images differ in {what}, which moves the embedding scores." for what in found]


def _typical_side(pictures: Sequence[Picture]) -> float:
    return float(statistics.median((picture.width * picture.height) ** 0.5 for picture in pictures))


def _coarseness(pictures: Sequence[Picture]) -> float:
    """The typical file's mean JPEG quantisation step, which is 0 for a lossless one."""
    steps = []
    for picture in pictures[:: max(1, len(pictures) // _FILES_LOOKED_AT)]:
        with Image.open(picture.view.path) as file:
            tables = getattr(file, "quantization", {})
            brightness_steps = tables.get(0, [0])
            steps.append(statistics.fmean(brightness_steps))
    return statistics.median_low(steps)


def _describe(coarseness: float) -> str:
    return f"JPEG with steps of about {coarseness:.0f}" if coarseness else "lossless files"
