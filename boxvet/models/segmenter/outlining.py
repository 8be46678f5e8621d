"""Prompts SAM 2 with boxes, and boxes its masks. Runs in the child."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from transformers import Sam2Config, Sam2Model

from boxvet.boxes import Boxes
from boxvet.errors import BoxvetError
from boxvet.models.encoders.networks import as_imagenet_input, read_picture
from boxvet.models.runtime.devices import choose_device, torch_uses_bf16

# Half of the side that the network was trained at, for a quarter of the time.
_SIDE = 512
_STRIDES = (4, 8, 16)
_BOXES_AT_ONCE = 16
# Specks of a mask can lie anywhere, so only what is within this share of the prompt's size of the prompt counts.
_REACH = 0.3


def run(send: Callable[..., None], weights: str, images: list[Any], device: str, precision: str) -> None:
    device = choose_device(device)
    bf16 = torch_uses_bf16(device, precision)
    model = _load(weights).to(device)
    for index, (path, rows) in enumerate(images):
        boxes = Boxes.from_rows(rows)
        if len(boxes):
            with torch.inference_mode(), torch.autocast(torch.device(device).type, torch.bfloat16, enabled=bf16):
                boxes = _tightened(model, path, boxes)
        send(index=index, boxes=boxes.to_rows())


def _load(weights: str) -> Any:
    try:
        config = Sam2Config.from_pretrained(weights)
        config.prompt_encoder_config.image_size = _SIDE
        config.vision_config.backbone_feature_sizes = [[_SIDE // stride] * 2 for stride in _STRIDES]
        model, loading = Sam2Model.from_pretrained(
            weights, config=config, use_safetensors=True, dtype=torch.float32, output_loading_info=True
        )
    except Exception as error:
        raise BoxvetError(f"{weights} holds no SAM 2 model that can be loaded ({str(error)[:200]}).") from error
    if loading["missing_keys"]:
        raise BoxvetError(f"{weights} lacks some of a SAM 2 model's weights.")
    return model.eval()


def _tightened(model: Any, path: str, boxes: Boxes) -> Boxes:
    pixels = as_imagenet_input(read_picture(path), (_SIDE, _SIDE))
    embeddings = model.get_image_embeddings(pixels[None].to(model.device))
    corners: list[list[float]] = []
    sureness: list[float] = []
    for prompts in torch.split(torch.from_numpy(boxes.xyxy * _SIDE).float().to(model.device), _BOXES_AT_ONCE):
        output = model(image_embeddings=embeddings, input_boxes=prompts[None], multimask_output=False)
        masks = torch.nn.functional.interpolate(output.pred_masks[0].float(), (_SIDE, _SIDE), mode="bilinear") > 0
        corners += map(_around, masks[:, 0].cpu().numpy(), prompts.cpu().numpy(), strict=True)
        sureness += output.iou_scores.float().flatten().tolist()
    tightened = Boxes(np.array(corners) / _SIDE, boxes.classes, (boxes.scores * sureness).round(5)).clipped()
    return tightened[tightened.has_area()]


def _around(mask: Any, prompt: Any) -> list[float]:
    """The corners of a mask, in pixels. All 0 if it is empty."""
    reach = _REACH * (prompt[2:] - prompt[:2])
    left, top = np.maximum(prompt[:2] - reach, 0).astype(int)
    right, bottom = np.ceil(prompt[2:] + reach).astype(int)
    near = mask[top:bottom, left:right]
    rows, columns = np.flatnonzero(near.any(axis=1)), np.flatnonzero(near.any(axis=0))
    if not len(rows):
        return [0, 0, 0, 0]
    return [left + columns[0], top + rows[0], left + columns[-1] + 1, top + rows[-1] + 1]
