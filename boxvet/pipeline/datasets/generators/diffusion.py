"""Any diffusers pipeline that makes pictures: unconditional, class-conditional or text-to-image."""

import inspect
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from boxvet.console import note
from boxvet.errors import BoxvetError, missing_extra
from boxvet.models.runtime.devices import choose_device


@dataclass(frozen=True)
class Diffusion:
    """Image `i` takes prompt or class `i` modulo their number. What is None is the pipeline's own default."""

    model: str
    """A folder, or a model's name on the Hugging Face hub."""
    prompts: Sequence[str] = ()
    classes: Sequence[str] = ()
    """Ids, or names that the pipeline knows."""
    steps: int | None = None
    guidance: float | None = None
    size: int | None = None


class DiffusionSampler:
    def __init__(self, settings: Diffusion, device: str, precision: str) -> None:
        self._settings = settings
        self._device = choose_device(device)
        self._in_fp16 = _tries_fp16(self._device, precision)
        self._pipeline = _load(settings.model, self._device, self._in_fp16)
        self._accepted = inspect.signature(self._pipeline.__call__).parameters
        given = {
            "prompt": ("--prompt", settings.prompts or None),
            "class_labels": ("--class", settings.classes or None),
            "num_inference_steps": ("--steps", settings.steps),
            "guidance_scale": ("--guidance", settings.guidance),
            "height": ("--size", settings.size),
            "width": ("--size", settings.size),
        }
        kind = f"{settings.model} is a {type(self._pipeline).__name__}"
        for parameter, (option, value) in given.items():
            if value is not None and parameter not in self._accepted:
                raise BoxvetError(f"{kind}, which does not take {option}.")
            if value is None and parameter in self._accepted and parameter in ("prompt", "class_labels"):
                raise BoxvetError(f"{kind}, which needs {option}.")
        self._options: dict[str, Any] = {
            parameter: value for parameter, (_, value) in given.items() if value is not None
        }
        if settings.classes:
            self._options["class_labels"] = [self._class_id(name) for name in settings.classes]

    def _class_id(self, name: str) -> int:
        known = getattr(self._pipeline, "labels", {})
        transformer = getattr(self._pipeline, "transformer", None)
        class_count = getattr(transformer, "config", {}).get("num_embeds_ada_norm")
        if name.isdecimal() and (class_count is None or int(name) < class_count):
            return int(name)
        if name not in known:
            raise BoxvetError(f"{self._settings.model} has no class {name}. Give a class's id or its exact name.")
        return int(known[name])

    def draw(self, indices: Sequence[int], seeds: Sequence[int]) -> list[Image.Image | None]:
        """None where the pipeline's safety checker blanked a picture."""
        output = self._run(indices, seeds)
        # Numbers that overflow become NaN, which would be saved as black.
        if not np.isfinite(output.images).all():
            if not self._in_fp16:
                raise BoxvetError(
                    f"{self._settings.model} gives NaN in place of pictures. Check its files and --guidance."
                )
            note(f"{self._settings.model} overflows in fp16, so it goes on in fp32.")
            self._in_fp16 = False
            del self._pipeline  # A GPU may not have room for both.
            self._pipeline = _load(self._settings.model, self._device, self._in_fp16)
            return self.draw(indices, seeds)
        pictures = self._pipeline.numpy_to_pil(output.images)
        blanked = getattr(output, "nsfw_content_detected", None) or [False] * len(indices)
        return [None if blank else picture for picture, blank in zip(pictures, blanked, strict=True)]

    def _run(self, indices: Sequence[int], seeds: Sequence[int]) -> Any:
        import torch

        options = dict(self._options)
        for name, value in self._options.items():
            if isinstance(value, list | tuple):  # Prompts and classes are used in turn.
                options[name] = [value[index % len(value)] for index in indices]
        if "batch_size" in self._accepted:
            options["batch_size"] = len(indices)
        # One generator each, on the CPU, so that a picture's noise depends on neither its batch nor the device.
        generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        try:
            return self._pipeline(**options, generator=generators, output_type="np")
        except (ValueError, TypeError, RuntimeError) as error:
            raise BoxvetError(f"{self._settings.model} failed: {error} If memory ran out, lower --batch.") from error


def _tries_fp16(device: str, precision: str) -> bool:
    return device.startswith("cuda") and precision == "auto"


def _load(model: str, device: str, in_fp16: bool) -> Any:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    try:
        import torch
        from diffusers import DiffusionPipeline
    except ImportError as error:
        raise missing_extra("A diffusion model", "diffusion") from error
    if not Path(model).is_dir():
        note(f"Loading {model} from the Hugging Face hub, which downloads it the first time.")
    dtype = torch.float16 if in_fp16 else torch.float32
    try:
        pipeline = DiffusionPipeline.from_pretrained(model, dtype=dtype, trust_remote_code=False)
    except (OSError, ValueError, RuntimeError, AttributeError, ImportError) as error:
        cause = " ".join(str(error).split())[:300]
        raise BoxvetError(
            f"{model} could not be loaded ({cause}). --model takes a pipeline's folder or hub name."
        ) from error
    pipeline.set_progress_bar_config(disable=True)
    return pipeline.to(device)
