"""Runs a YOLO network's training steps in bf16, and all else in fp32.

bf16 has 8 significant bits, too few for a box's corner: it would be off by 2 px at size 640 and by 8 px at 1280.
Ultralytics' own mixed precision also covers the loss and its anchors, and validates in fp16.
"""

from typing import Any

import torch


def lower_precision(model_class: Any, bf16: bool) -> None:
    """Changes the class and not the model, as checkpoints pickle whatever is set on the model itself."""
    forward = model_class._predict_once

    def forward_in_bf16(model: Any, images: torch.Tensor, *arguments: Any) -> Any:
        images = images.contiguous(memory_format=torch.channels_last)
        with torch.autocast(images.device.type, torch.bfloat16, enabled=bf16 and model.training):
            return _as_fp32(forward(model, images, *arguments))

    model_class._predict_once = forward_in_bf16


def _as_fp32(output: Any, name: str = "") -> Any:
    if isinstance(output, dict):
        return {name: _as_fp32(value, name) for name, value in output.items()}
    if name == "feats":
        # The loss makes its anchors from the feature maps' size and type alone, so their values need no converting.
        return [feature_map[:0].float() for feature_map in output]
    return output.float() if isinstance(output, torch.Tensor) else output
