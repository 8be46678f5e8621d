"""Loads the libraries and computes a little on the device, as a job would. Runs in the child."""

from collections.abc import Callable

import openvino
import torch
from ultralytics.utils.torch_utils import get_cpu_info

from boxvet.models.runtime.devices import choose_device, torch_uses_bf16


def run(send: Callable[..., None], device: str, precision: str) -> None:
    # A torchvision that was built for another torch fails only here.
    import torchvision  # noqa: F401

    device = choose_device(device)
    openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    convolution = torch.nn.Conv2d(3, 8, 3, device=device)
    images = torch.ones(1, 3, 32, 32, device=device)
    convolution(images).sum().backward()
    send(
        device=device,
        name=torch.cuda.get_device_name(device) if device.startswith("cuda") else get_cpu_info(),
        precision="bf16" if torch_uses_bf16(device, precision) else "fp32",
        torch=torch.__version__,
    )
