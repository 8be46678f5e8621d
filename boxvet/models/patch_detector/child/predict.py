"""Streams pictures through the encoder and a trained head."""

from collections.abc import Callable
from typing import Any

import torch

from boxvet.models.patch_detector.child.features import PatchEncoder
from boxvet.models.patch_detector.child.head import Head, detect


def run(send: Callable[..., None], encoding: list[Any], head: str, paths: list[str], conf: float) -> None:
    encode = PatchEncoder(*encoding)
    saved = torch.load(head, map_location="cpu", weights_only=True)
    network = Head(*saved["shape"])
    network.load_state_dict(saved["state"])
    network.eval().to(encode.device)
    for path in paths:
        send(boxes=detect(network, encode(path).to(encode.device), conf).to_rows())
