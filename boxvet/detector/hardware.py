"""Chooses the device and the precision. Runs in the child."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from boxvet.errors import BoxvetError


def choose_device(wanted: str) -> str:
    """ "cpu", "mps" or "cuda:N". Imports torch, which takes seconds, only if there may be a GPU."""
    if is_surely_cpu(wanted):
        return "cpu"
    import torch

    # A GPU whose driver is too old is counted, but not available.
    available = [f"cuda:{index}" for index in range(torch.cuda.device_count() * torch.cuda.is_available())]
    available += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    device = {"auto": available[0], "cuda": "cuda:0"}.get(wanted, wanted)
    if device not in available:
        raise BoxvetError(
            f"The device {wanted} is not available. Set `device` in boxvet.toml to auto or one of: "
            f"{', '.join(available)}."
        )
    return device


def run(send: Callable[..., None], wanted: str) -> None:
    import torch

    device = choose_device(wanted)
    takes_all = device.startswith("cuda") and ":" not in wanted
    send(devices=[f"cuda:{index}" for index in range(torch.cuda.device_count())] if takes_all else [device])


def is_surely_cpu(wanted: str) -> bool:
    return wanted == "cpu" or (wanted == "auto" and not _may_have_gpu())


def _may_have_gpu() -> bool:
    driver_nodes = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg", "/dev/nvmap")
    return (
        sys.platform != "linux"
        or shutil.which("nvidia-smi") is not None
        or any(Path(node).exists() for node in driver_nodes)
    )


def torch_uses_bf16(device: str, precision: str) -> bool:
    """Only where the hardware computes it natively; emulated bf16 is slower than fp32."""
    import torch

    if precision == "fp32" or device == "mps":
        return False
    if device == "cpu":
        capabilities = torch.cpu.get_capabilities()
        return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    with torch.cuda.device(device):
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
