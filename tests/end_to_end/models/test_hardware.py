"""Devices, precision, memory and limits. What needs a GPU is skipped without one."""

import json
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import torch
from helpers import cli, noise
from tiny_diffusion import stored, tiny_pipeline

import boxvet
from boxvet import BoxvetError, cores
from boxvet.models.encoders import embedding
from boxvet.models.encoders.embeddings import View
from boxvet.models.runtime import devices as hardware
from boxvet.pipeline.datasets.generators import diffusion
from boxvet.pipeline.studies.executors.local import LocalExecutor
from boxvet.workspace.config import Recipe

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
DEVICES = ["cpu", pytest.param("cuda:0", marks=needs_gpu)]
TORCH_BUILDS = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]

# Trains for an epoch as a job does, with bf16 whatever the hardware, and notes the types that each part worked in.
TYPES_IN_TRAINING = """
import json, sys, torch
from boxvet.models.yolo.child import fit as training
from ultralytics.utils import loss
seen = set()
def make_anchors(feats, *arguments, stock=loss.make_anchors):
    anchors = stock(feats, *arguments)
    seen.add(f"anchors {anchors[0].dtype}, loss under autocast {torch.is_autocast_enabled(feats[0].device.type)}")
    return anchors
def on_forward(module, inputs, output):
    if isinstance(module, torch.nn.Conv2d) and inputs[0].shape[0] > 1:
        seen.add(f"{'training' if module.training else 'validation'} {output.dtype}")
loss.make_anchors = make_anchors
torch.nn.modules.module.register_module_forward_hook(on_forward)
training.torch_uses_bf16 = lambda *_: True
counts, recipe = {"train": [4, 4], "val": [2, 2]}, {"imgsz": 64, "batch": 2, "epochs": 1, "lr0": 0.001}
training.run(lambda **_: None, sys.argv[1], counts, "yolo11n.yaml", recipe, 0, "run", sys.argv[2], "auto", 1, False)
print("\\n" + json.dumps(sorted(seen)))
"""


@pytest.mark.parametrize("device", DEVICES)
def test_only_the_networks_training_steps_run_in_bf16(device, workspace, tmp_path):
    command = [sys.executable, "-c", TYPES_IN_TRAINING, tmp_path / "real", device]
    output = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert json.loads(output.splitlines()[-1]) == [
        "anchors torch.float32, loss under autocast False",
        "training torch.bfloat16",
        "validation torch.float32",
    ]


@pytest.mark.parametrize(
    ("builds", "capability", "runs"),
    [
        (TORCH_BUILDS, (6, 1), False),
        (TORCH_BUILDS, (7, 0), False),
        (TORCH_BUILDS, (7, 5), True),
        (TORCH_BUILDS, (8, 9), True),
        (TORCH_BUILDS, (12, 1), True),
        (TORCH_BUILDS, (13, 0), False),
        (["sm_90a", "compute_120"], (13, 0), True),
    ],
)
def test_which_gpus_a_build_of_torch_runs_on(builds, capability, runs):
    assert hardware.has_kernels(builds, capability) == runs


def test_a_gpu_that_torch_does_not_support_is_passed_over(monkeypatch):
    capabilities = [(6, 1), (8, 6)]
    monkeypatch.setattr(hardware, "_may_have_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: TORCH_BUILDS)
    monkeypatch.setattr(torch.cuda, "device_count", capabilities.__len__)
    monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
    for wanted in ("auto", "cuda"):
        hardware.run((sent := {}).update, wanted)
        assert (hardware.choose_device(wanted), sent) == ("cuda:1", {"devices": ["cuda:1"]})
    with pytest.raises(BoxvetError, match="supports only GPUs of the kinds sm_75"):
        hardware.choose_device("cuda:0")
    capabilities.pop()
    assert hardware.choose_device("auto") in ("cpu", "mps")


@pytest.mark.parametrize(
    ("own_groups", "files"),
    [
        ("0::/\n", {"cpu.max": "150000 100000", "memory.max": "3000000000"}),
        (
            "0::/job/step\n",
            {
                "job/cpu.max": "200000 100000",
                "job/memory.max": "3000000000",
                "job/step/cpu.max": "max 100000",
                "job/step/memory.max": "max",
            },
        ),
        (
            "4:memory:/docker/1\n2:cpu,cpuacct:/docker/1\n1:cpuset:/\n",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "200000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/docker/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/docker/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "3000000000",
            },
        ),
    ],
)
def test_a_containers_limits_decide_how_many_runs_start(own_groups, files, tmp_path, monkeypatch):
    for name, content in (files | {"own": own_groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(cores, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(cores, "_ALL_GROUPS", tmp_path)
    monkeypatch.setattr(cores, "_core_limits", cores._core_limits.__wrapped__)
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    assert (cores.core_count(), cores.memory_bytes()) == (2, 3_000_000_000)
    assert LocalExecutor(str, ["cpu"], Recipe(imgsz=64, batch=16), None, study_size=50).capacity() == 2
    assert LocalExecutor(str, ["cpu"], Recipe(imgsz=256, batch=16), None, study_size=50).capacity() == 1


def test_threads_take_turns_on_a_gpu(tmp_path, monkeypatch):
    class Jealous(torch.nn.Module):
        """Fails under two calls at once, as Apple's GPU does."""

        bf16_is_safe = False
        busy = threading.Lock()

        def __init__(self, weights):
            super().__init__()

        def prepare(self, picture):
            return torch.zeros(3)

        def forward(self, images):
            assert self.busy.acquire(blocking=False)
            time.sleep(0.05)
            self.busy.release()
            return images

    monkeypatch.setitem(embedding.NETWORKS, "jealous", Jealous)
    # torch takes this for the CPU, and boxvet for any other device.
    monkeypatch.setattr(embedding, "choose_device", lambda _: "cpu:0")
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    picture = str(noise(tmp_path / "a.png", 0))
    views = [View(str(index), picture) for index in range(100)]
    sent = []
    embedding.run(lambda **m: sent.append(m), "jealous", "", views, {"fp32": tmp_path / "cache"}, "mps", "auto")
    assert sum(message.get("done", 0) for message in sent) == 100


@pytest.mark.parametrize("device", DEVICES)
def test_a_diffusion_model_that_overflows_in_fp16_goes_on_in_fp32(device, workspace, tmp_path, monkeypatch):
    pipeline = tiny_pipeline("text-to-image", tmp_path)
    # Beyond fp16's range. The next layer normalises, so in fp32 the pictures are fine.
    pipeline.vae.decoder.conv_in.weight.data *= 1e6
    pipeline.save_pretrained(tmp_path / "model")
    model = boxvet.Diffusion(str(tmp_path / "model"), prompts=["a"], steps=2)
    workspace.config = workspace.config.overridden(device=device)
    for pool, in_fp16 in {"fp32": False, "gen": True}.items():
        monkeypatch.setattr(diffusion, "_tries_fp16", lambda *_, in_fp16=in_fp16: in_fp16)
        boxvet.generate(workspace, model, pool=pool, count=2)
    pictures = np.array(stored(workspace), int)
    assert pictures.std() > 10 and np.abs(pictures - stored(workspace, "fp32")).max() <= 1


def test_a_diffusion_model_that_gives_nan_in_fp32_is_refused(workspace, tmp_path):
    pipeline = tiny_pipeline("unconditional", tmp_path)
    pipeline.unet.conv_out.weight.data.fill_(torch.nan)
    pipeline.save_pretrained(tmp_path / "model")
    options = ["--model", tmp_path / "model", "--steps", 2, "--pool", "gen", "--count", 1]
    assert "gives NaN" in cli("-w", workspace.root, "generate", "diffusers", *options, status=1).output
    assert workspace.pools() == []
