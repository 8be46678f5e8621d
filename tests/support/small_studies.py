"""A workspace small enough to train in a test, and ways to watch its runs."""

import json
import subprocess
import time

import torch

import boxvet

RECIPE = '[train]\ninits = ["scratch"]\nepochs = 1\nimgsz = 64\nbatch = 8\nnbs = 8\nlr0 = 0.002\ncontrol = false\n'


def twin(workspace, folder):
    """Copied by another process, as closing the ledger's file in this one would drop its locks."""
    subprocess.run(["cp", "-r", workspace.root, folder], check=True)
    return boxvet.Workspace(folder)


def record(workspace, row):
    return json.loads((workspace.root / row["run"] / "run.json").read_text())


def weights(workspace, row):
    model = torch.load(workspace.root / row["run"] / "weights/best.pt", weights_only=False)["model"]
    return torch.cat([tensor.flatten().float() for tensor in model.state_dict().values()])


def wait_until(condition, process):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline and process.poll() is None
        time.sleep(0.05)
