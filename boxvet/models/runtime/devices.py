"""Chooses the device and the precision. Whatever imports torch here is called in the child process."""

import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from boxvet.errors import BoxvetError


@dataclass(frozen=True)
class Compute:
    """Where a job runs. `precision` is "fp32", or "auto" for bf16 where the hardware has it."""

    device: str = "auto"
    precision: str = "auto"


def choose_device(wanted: str) -> str:
    """ "cpu", "mps" or "cuda:N". Imports torch, which takes seconds, only if there may be a GPU."""
    if is_surely_cpu(wanted):
        return "cpu"
    import torch

    available = _usable_gpus()
    if torch.backends.mps.is_available():
        available.append("mps")
    available.append("cpu")
    if wanted == "auto":
        return available[0]
    for device in available:
        # Plain "cuda" is the first GPU that works.
        if wanted in (device, device.partition(":")[0]):
            return device
    cause = ""
    if wanted.startswith("cuda") and len(_usable_gpus()) < torch.cuda.device_count():
        cause = f" torch {torch.__version__} supports only GPUs of the kinds {', '.join(torch.cuda.get_arch_list())}."
        cause += " Install a build of torch for your GPU and its driver."
    raise BoxvetError(
        f"The device {wanted} is not available.{cause} Set `device` in boxvet.toml to auto or one of: "
        f"{', '.join(available)}."
    )


def run(send: Callable[..., None], wanted: str) -> None:
    device = choose_device(wanted)
    takes_all = device.startswith("cuda") and ":" not in wanted
    send(devices=_usable_gpus() if takes_all else [device])


def _usable_gpus() -> list[str]:
    import torch

    # A GPU whose driver is too old is counted, but not available.
    if not torch.cuda.is_available():
        return []
    builds = torch.cuda.get_arch_list()
    return [
        f"cuda:{index}"
        for index in range(torch.cuda.device_count())
        # AMD's builds (HIP) do not name their architectures by compute capability, so they cannot be checked.
        if torch.version.hip or has_kernels(builds, torch.cuda.get_device_capability(index))
    ]


def has_kernels(builds: Sequence[str], capability: tuple[int, int]) -> bool:
    """Whether a torch that was built for these, such as "sm_86", runs on a GPU of this compute capability.

    Machine code ("sm") runs on later GPUs of its own generation, and PTX ("compute") on any later one.
    """
    gpu_major, _ = capability
    for build in builds:
        kind, _, number = build.partition("_")
        major, minor = divmod(int(number.rstrip("af")), 10)
        if (major, minor) <= capability and (major == gpu_major or kind == "compute"):
            return True
    return False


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
