"""Trains a head."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from boxvet.boxes import Boxes
from boxvet.files import replacing
from boxvet.models.patch_detector.child.features import PatchEncoder
from boxvet.models.patch_detector.child.head import Example, fit_head

_STEPS_PER_IMAGE, _FEWEST_STEPS, _MOST_STEPS = 3, 150, 1000


def run(send: Callable[..., None], encoding: list[Any], images: list[Any], class_count: int, out: str) -> None:
    encode = PatchEncoder(*encoding)
    examples = []
    for path, rows in images:
        examples.append(Example(encode(path), Boxes.from_rows(rows)))
        send()
    steps = min(max(_STEPS_PER_IMAGE * len(examples), _FEWEST_STEPS), _MOST_STEPS)
    head = fit_head(examples, class_count, steps, encode.device)
    with replacing(Path(out)) as temporary, temporary.open("wb") as file:
        torch.save({"shape": [len(examples[0].patches), class_count], "state": head.state_dict()}, file)
