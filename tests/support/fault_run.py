"""A seeded run of faults, with four simulated annotators at work on a real Label Studio.

The seed fixes the faults and their order; timing decides the rest. `make faults` is the long run.
"""

import argparse
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

from busy_annotators import Annotators
from helpers import pool_labels, project_id, scene_dataset, scene_folder, server_tasks, small_dataset, states
from ledger_edits import stored_events
from mishaps import MISHAPS
from relay import BackgroundImports, Refusal, relay_to

import boxvet
from boxvet.labeling.studio.connection import connect_embedded
from boxvet.labeling.studio.embedded.server import EmbeddedServer
from boxvet.workspace.config import StudioSettings
from boxvet.workspace.ledger.damage import ledger_damage

PATIENCE = 5
# The command line, but giving up on a call after seconds and not minutes.
IMPATIENT_BOXVET = f"""
from boxvet.cli import main
from boxvet.labeling.studio import client
client.PATIENCE_SECONDS = {PATIENCE}
main()
"""
WEIGHTS = {
    "boxvet killed at a call": 3,
    "boxvet killed at any moment": 3,
    "server killed": 1,
    "call timed out, and landed late": 1,
    "429": 1,
    "500 before the call": 1,
    "500 after the call": 2,
    "access token expired": 1,
    "token revoked": 1,
    "disk full": 2,
    "two commands at once": 2,
    "background import too slow": 1,
    "background import failed": 1,
    **dict.fromkeys(MISHAPS, 1),
}
HARMLESS = ("429", "access token expired", "two commands at once")
HARMS = ("acknowledged answers lost", "corrections by hand lost", "tasks doubled")
IMAGES_PER_BATCH, MOST_TRIES = 16, 6


class FaultRun:
    def __init__(self, workspace, host, seed, small_disk=None):
        """`host` is the workspace whose embedded server plays the team's. `small_disk` may be filled to the brim."""
        self.workspace, self.host, self.seed, self.small_disk = workspace, host, seed, small_disk
        self.chance, self.batches, self.running = random.Random(seed), 0, []
        self.counts, self.failed_commands = Counter(), 0
        self.corrections = []
        """The name and text of each label file that was corrected by hand."""
        self.sources, self.skips = {}, set()
        """What any ledger of this run has held: the images' sources, and the ids of skips."""

    def run(self, faults):
        with ExitStack() as stack:
            stack.callback(boxvet.studio_down, self.host)
            self.owner = stack.enter_context(connect_embedded(self.host))
            fixed_port = StudioSettings(port=urlsplit(self.owner.url).port)
            self.host.config = self.host.config.overridden(studio=fixed_port)
            self.relay = stack.enter_context(relay_to(self.owner.url))
            self.token = self.owner.call("POST", "/api/token/")["token"]
            assert self.perform(self.prelabel()) == [0]
            self.annotators = Annotators(self.workspace.classes, project_id(self.workspace))
            with self.annotators.at_work(self.owner, 4, self.seed):
                for fault in faults:
                    # A command may end before the moment of its fault.
                    assert any(self.inflict(fault) for _ in range(MOST_TRIES)), f"no command met: {fault}"
                    self.counts[fault] += 1
                    self.check_workspace()
                self.finish_audit()
            assert self.perform(["pull-reviewed"]) == [0]
            return self.check_outcome()

    def prelabel(self):
        """Its folder keeps growing, so each `prelabel` also finishes what an earlier one left."""
        self.batches += 1
        images = self.workspace.root.parent / "generated"
        scene_folder(images / str(self.batches), IMAGES_PER_BATCH, seed=[self.seed, self.batches])
        # Changing this share has tasks revised while they are being answered.
        return ["prelabel", images, "--pool", "gen", "--double", self.chance.choice(["0", "0", "0.5"])]

    def any_command(self):
        others = (["pull-reviewed"], ["pull-reviewed", "--full"], ["requeue", "--pool", "gen", "--share", "0.005"])
        return self.chance.choice(others) if self.chance.random() < 0.5 else self.prelabel()

    def perform(self, *commands):
        """Run them at once. Each must succeed, be killed, or refuse with a message."""
        variables = os.environ | {"LABEL_STUDIO_URL": self.relay.url, "LABEL_STUDIO_API_KEY": self.token}
        start = [sys.executable, "-c", IMPATIENT_BOXVET, "-w", self.workspace.root]
        options = {"env": variables, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        self.running = [subprocess.Popen([*start, *command], **options) for command in commands]
        self.outputs = [process.communicate(timeout=240)[0] for process in self.running]
        for process, output in zip(self.running, self.outputs, strict=True):
            assert process.returncode in (0, -9) or "Error: " in output, output
            assert "Traceback" not in output and self.token not in output, output
        return [process.returncode for process in self.running]

    def inflict(self, fault):
        """Returns whether the fault met its command."""
        if fault in MISHAPS:
            return MISHAPS[fault](self)
        if fault.startswith("background import"):
            return self.import_in_background(fails=fault.endswith("failed"))
        met, commands = threading.Event(), [self.any_command() for _ in range(1 + (fault == "two commands at once"))]
        # Writes are few, and matter most.
        at_write = self.chance.random() < 0.4 and commands[0][0] == "prelabel"
        calls_left = [self.chance.randrange(3 if at_write else 10)]

        def on_call(method, path, _):
            if not (at_write and method == "GET") and not path.startswith("/api/token/"):
                calls_left[0] -= 1
                if calls_left[0] == -1:
                    met.set()
                    return self.strike(fault)
            return None

        timer = threading.Timer(self.chance.uniform(0.2, 3), lambda: self.running[0].kill())
        if fault == "boxvet killed at any moment":
            timer.start()
        else:
            self.relay.on_call = on_call
        statuses = self.perform(*commands)
        timer.cancel()
        self.relay.on_call = lambda *_: None
        self.failed_commands += sum(map(bool, statuses))
        if fault in HARMLESS:
            assert all("timed out" in text for text, own in zip(self.outputs, statuses, strict=True) if own), (
                self.outputs
            )
        self.recover()
        return met.is_set() or -9 in statuses

    def import_in_background(self, fails):
        """The import of tasks fails, or outlasts its command and is still waiting when the next one starts."""
        imports = BackgroundImports(error="out of memory") if fails else BackgroundImports(delay=2 * PATIENCE)

        def on_call(_, path, __):
            if "return_task_ids" in path:
                self.relay.imports = imports

        self.relay.on_call = on_call
        (status,) = self.perform(self.prelabel())
        self.relay.on_call = lambda *_: None
        if imports.accounts:
            assert status == 1, self.outputs
            self.failed_commands += 1
            imports.delay, imports.error = 0, None
            self.perform(["pull-reviewed"])
        imports.finish()
        self.relay.imports = None
        return bool(imports.accounts)

    def strike(self, fault):
        """At a call. Returns the status that its answer gets instead of the true one."""
        match fault:
            case "boxvet killed at a call":
                self.running[0].kill()
            case "server killed":
                threading.Timer(self.chance.uniform(0, 0.05), EmbeddedServer(self.host)._process().kill).start()
            case "call timed out, and landed late":
                time.sleep(PATIENCE + self.chance.uniform(0.2, 2))
            case "429" | "500 before the call":
                raise Refusal(int(fault[:3]))
            case "500 after the call":
                return 500
            case "access token expired":
                raise Refusal(401)
            case "token revoked":
                self.owner.call("POST", "/api/token/blacklist/", json={"refresh": self.token})
                self.token += " revoked"
                raise Refusal(401)
            case "disk full" if self.small_disk:
                with suppress(OSError), open(self.small_disk / "ballast", "wb", buffering=0) as ballast:
                    while ballast.write(bytes(1 << 16)):
                        pass
            case "disk full":
                resource.prlimit(self.running[0].pid, resource.RLIMIT_FSIZE, (0, 0))
        return None

    def recover(self):
        if self.small_disk:
            (self.small_disk / "ballast").unlink(missing_ok=True)
        time.sleep(0.1)
        # A killed server's port takes a moment to come free.
        for _ in range(120):
            with suppress(boxvet.BoxvetError):
                EmbeddedServer(self.host).start()
                break
            time.sleep(0.5)
        if self.token.endswith("revoked"):
            self.token = self.owner.call("POST", "/api/token/")["token"]

    def read_ledger(self):
        self.sources |= self.workspace.ledger.members.sources("gen")
        self.skips |= {
            event["payload"]["id"] for event in stored_events(self.workspace) if event["verdict"] == "skipped"
        }

    def source_of(self, image):
        if image not in self.sources:
            self.read_ledger()
        return self.sources[image]

    def check_workspace(self):
        """After each fault, before any command could mend it."""
        assert ledger_damage(self.workspace.ledger) is None
        pool = self.workspace.root / "pools" / "gen"
        for picture in pool.glob("images/[!.]*"):
            ((_, x, _, width, _),) = (
                row.split() for row in (pool / f"labels/{picture.stem}.txt").read_text().splitlines()
            )
            assert round(float(x) - float(width) / 2, 3) in self.annotators.sent[self.source_of(picture.stem)], picture

    def finish_audit(self):
        self.annotators.seconds_per_image = 0.2
        assert self.perform(self.prelabel()) == [0], self.outputs
        deadline = time.monotonic() + 240
        while not boxvet.status(self.workspace)["pools"]["gen"]["finished"]:
            assert time.monotonic() < deadline, Counter(states(self.workspace).values())
            time.sleep(1)
            self.perform(["pull-reviewed"])

    def check_outcome(self):
        # A skipped task is deleted once its image is asked about again, so a restored ledger cannot find that skip.
        recorded = dict.fromkeys(self.skips)
        for event in stored_events(self.workspace):
            recorded[event["payload"].get("id")] = event["regions"]
        copies = {(path.name, path.read_text()) for path in self.workspace.root.glob("pools/gen/edited/*/*")}
        lost = [
            answer
            for answer, (_, possible) in self.annotators.acknowledged.items()
            if answer not in recorded or (recorded[answer] and json.loads(recorded[answer])["drawn"][1]) not in possible
        ]
        keys = Counter(task["data"]["key"] for task in server_tasks(self.owner, self.workspace))
        self.check_workspace()
        final = Counter(states(self.workspace).values())
        assert len(pool_labels(self.workspace)) == final["corrected"] == final.total() - final["skipped"]
        return {
            "faults": self.counts.total(),
            **self.counts,
            "commands that they ended": self.failed_commands,
            "images drawn": self.batches * IMAGES_PER_BATCH,
            "images in the manifest": final.total(),
            "acknowledged answers": len(self.annotators.acknowledged),
            "acknowledged answers lost": len(lost),
            "corrections by hand lost": len(set(self.corrections) - copies),
            "tasks withdrawn while open": len(self.annotators.withdrawn_while_open),
            "tasks": keys.total(),
            "tasks doubled": keys.total() - len(keys),
        }


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--rounds", type=int, default=7, help=f"of {sum(WEIGHTS.values())} faults each")
    options.add_argument("--seed", type=int, default=0)
    options.add_argument("--weights", help="a detector of the toy scenes; default: one is trained")
    options.add_argument("--small-disk", type=Path, help="an empty file system of about 200 MB, to work on and to fill")
    options.add_argument("--only", action="append", choices=WEIGHTS, metavar="FAULT", help="just this kind; repeatable")
    arguments = options.parse_args()
    faults = [fault for fault in arguments.only or WEIGHTS for _ in range(WEIGHTS[fault] * arguments.rounds)]
    random.Random(arguments.seed).shuffle(faults)
    if arguments.small_disk and not arguments.small_disk.is_mount():
        options.error("--small-disk takes a mount point, since all of its file system is filled")
    folder = Path(tempfile.mkdtemp(prefix="boxvet-faults-", dir=arguments.small_disk))
    print(f"Working in {folder}")
    workspace = boxvet.init(scene_dataset(folder / "scenes", train=64, val=24, test=24), folder / "workspace")
    if arguments.weights:
        boxvet.adopt_teacher(workspace, arguments.weights)
    else:
        boxvet.train_teacher(workspace, init="scratch", epochs=50, imgsz=128)
    host = boxvet.init(small_dataset(folder / "unused"), folder / "host")
    outcome = FaultRun(workspace, host, arguments.seed, arguments.small_disk).run(faults)
    print(*(f"{count:>6}  {what}" for what, count in outcome.items()), sep="\n")
    sys.exit(any(outcome[harm] for harm in HARMS))


if __name__ == "__main__":
    main()
