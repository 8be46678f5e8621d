"""The encoders. Those for whole pictures have dgm-eval's preprocessing. Runs in the child."""

from functools import lru_cache
from pathlib import Path
from typing import override

import numpy as np
import torch
from PIL import Image
from torch.nn.utils.fusion import fuse_conv_bn_eval

from boxvet.errors import BoxvetError

_IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406]).reshape(3, 1, 1)
_IMAGENET_DEVIATION = torch.tensor([0.229, 0.224, 0.225]).reshape(3, 1, 1)


def _as_tensor(picture: Image.Image) -> torch.Tensor:
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1) / 255


@lru_cache(maxsize=4)  # The crops of one picture come one after another.
def read_picture(path: str) -> Image.Image:
    try:
        with Image.open(path) as picture:
            return picture.convert("RGB")
    except OSError as error:
        raise BoxvetError(f"{path} in the image store is damaged. Restore it from a backup.") from error


def as_imagenet_input(picture: Image.Image, size: tuple[int, int]) -> torch.Tensor:
    """Stretched to this width and height."""
    resized = picture.resize(size, Image.Resampling.BICUBIC)
    return (_as_tensor(resized) - _IMAGENET_MEAN) / _IMAGENET_DEVIATION


class Dinov2(torch.nn.Module):
    """Embeds a picture as its class token. `prepare` replaces the hub's own processor, which would crop it."""

    bf16_is_safe = True

    def __init__(self, weights: str) -> None:
        from transformers import Dinov2Model

        super().__init__()
        try:
            self.model, loading = Dinov2Model.from_pretrained(
                weights, use_safetensors=True, dtype=torch.float32, output_loading_info=True
            )
        except Exception as error:
            raise BoxvetError(f"{weights} holds no DINOv2 model that can be loaded ({str(error)[:200]}).") from error
        # transformers would fill missing weights with random numbers and carry on.
        if loading["missing_keys"]:
            raise BoxvetError(f"{weights} lacks some of a DINOv2 model's weights.")

    def prepare(self, picture: Image.Image) -> torch.Tensor:
        return as_imagenet_input(picture, (224, 224))

    @override
    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features: torch.Tensor = self.model(images).pooler_output
        return features


class Dinov2Crops(Dinov2):
    """For the many small crops of objects: a fifth of the work, and an embedding that keeps what lies where."""

    _SIDE = 98

    @override
    def prepare(self, picture: Image.Image) -> torch.Tensor:
        return as_imagenet_input(picture, (self._SIDE, self._SIDE))

    @override
    def forward(self, images: torch.Tensor) -> torch.Tensor:
        tokens = self.model(images).last_hidden_state
        side = self._SIDE // self.model.config.patch_size
        patches = tokens[:, 1:].transpose(1, 2).unflatten(2, (side, side))
        # The outer patches show the crop's margin.
        quarters = torch.nn.functional.adaptive_avg_pool2d(patches[:, :, 1:-1, 1:-1], 2)
        return torch.cat([tokens[:, 0], quarters.flatten(1)], dim=1)


class Inception(torch.nn.Module):
    """torch-fidelity's layers up to the pooled features, without its TensorFlow-like scaling."""

    # What bf16 does to the scores has been measured for DINOv2 only.
    bf16_is_safe = False

    def __init__(self, weights: str) -> None:
        from torch_fidelity.feature_extractor_inceptionv3 import BasicConv2d, FeatureExtractorInceptionV3

        super().__init__()
        try:
            # The library would run code from the file, so it gets a copy that holds tensors alone.
            tensors = torch.load(weights, map_location="cpu", weights_only=True)
            torch.save(tensors, "inception.pth")
            network = FeatureExtractorInceptionV3("inception", ["2048"], "inception.pth")
        except Exception as error:
            raise BoxvetError(f"{weights} is damaged, or is not the FID Inception-v3 of 2015-12-05.") from error
        Path("inception.pth").unlink()
        for block in network.modules():
            if isinstance(block, BasicConv2d):
                block.conv = fuse_conv_bn_eval(block.conv, block.bn)
                block.bn = torch.nn.Identity()
        *feature_layers, _classifier = network.children()
        self.layers = torch.nn.Sequential(*feature_layers, torch.nn.Flatten())
        self.layers.to(memory_format=torch.channels_last)

    def prepare(self, picture: Image.Image) -> torch.Tensor:
        batch_of_one = _as_tensor(picture)[None]
        resized = torch.nn.functional.interpolate(batch_of_one, (299, 299), mode="bilinear")[0]
        return 2 * resized - 1

    @override
    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features: torch.Tensor = self.layers(images.contiguous(memory_format=torch.channels_last))
        return features


NETWORKS: dict[str, type[Dinov2] | type[Inception]] = {
    "dinov2": Dinov2,
    "dinov2-crops": Dinov2Crops,
    "inception": Inception,
}
