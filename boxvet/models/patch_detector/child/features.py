"""Turns pictures into a grid of DINOv2 features, and keeps the first few thousand for the next training."""

import io
import math
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from boxvet.files import write_file
from boxvet.models.encoders.networks import Dinov2, as_imagenet_input, read_picture
from boxvet.models.runtime.devices import choose_device, torch_uses_bf16

_MOST_CACHED_BYTES = 3 * 10**9


class PatchEncoder:
    def __init__(self, weights: str, patches: int, cache: str, device: str, precision: str) -> None:
        self.device = choose_device(device)
        self._weights = weights
        self._patches = patches
        self._bf16 = torch_uses_bf16(self.device, precision)
        self._cache = Path(cache)
        self._cached_bytes = sum(file.stat().st_size for file in self._cache.glob("*.npy"))

    def __call__(self, path: str) -> torch.Tensor:
        """Features x rows x columns, in half precision. `path` is in the image store, so its name is a hash."""
        file = self._cache / f"{Path(path).stem}.npy"
        if file.exists():
            return torch.from_numpy(np.load(file)).permute(2, 0, 1)
        features = self._encode(path)
        if self._cached_bytes < _MOST_CACHED_BYTES:
            content = io.BytesIO()
            np.save(content, features.numpy())
            write_file(file, content.getvalue())
            self._cached_bytes += content.tell()
        return features.permute(2, 0, 1)

    @cached_property
    def _network(self) -> Dinov2:
        return Dinov2(self._weights).eval().to(self.device)

    def _encode(self, path: str) -> torch.Tensor:
        model = self._network.model
        picture = read_picture(path)
        scale = math.sqrt(self._patches / (picture.width * picture.height))
        columns, rows = (max(3, round(side * scale)) for side in picture.size)
        pixels = as_imagenet_input(picture, (columns * model.config.patch_size, rows * model.config.patch_size))
        with torch.no_grad(), torch.autocast(torch.device(self.device).type, torch.bfloat16, enabled=self._bf16):
            layers = model(pixels[None].to(self.device), output_hidden_states=True).hidden_states
        # The last layer knows what is there, and an earlier one where its edges are.
        chosen = [layers[len(layers) * 2 // 3], layers[-1]]
        normalised = [torch.nn.functional.layer_norm(layer[0, 1:].float(), layer.shape[-1:]) for layer in chosen]
        return torch.cat(normalised, dim=1).reshape(rows, columns, -1).half().cpu()
