"""One training run."""

import os
import platform
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

# Read before Ultralytics is imported, which would lower it.
_ALL_THREADS = torch.get_num_threads()

from ultralytics.utils.torch_utils import get_cpu_info  # noqa: E402

from boxvet.cores import core_count  # noqa: E402
from boxvet.errors import BoxvetError  # noqa: E402
from boxvet.models.runtime.devices import choose_device, torch_uses_bf16  # noqa: E402
from boxvet.models.runtime.process import OutOfMemory  # noqa: E402
from boxvet.models.yolo.architectures import RTDETR_HEAD, YOLO_HEADS  # noqa: E402
from boxvet.models.yolo.child.checkpoint import load_detector, plain_copy  # noqa: E402
from boxvet.models.yolo.child.trainers import trainer_class  # noqa: E402
from boxvet.models.yolo.child.validation import RecordingRtDetrValidator, RecordingValidator, check_loaded  # noqa: E402
from boxvet.models.yolo.jobs import LOADER_WORKERS, Epoch  # noqa: E402

# What a process takes on a GPU besides the memory that torch counts.
_GPU_BYTES_AT_REST = 10**9


def run(
    send: Callable[..., None],
    dataset: str,
    counts: dict[str, list[int]],
    start: str,
    recipe: dict[str, Any],
    seed: int,
    folder: str,
    device: str,
    precision: str,
    threads: int | None,
    resumable: bool,
) -> None:
    device = choose_device(device)
    threads = threads or min(_ALL_THREADS, core_count())
    is_yolo = "rtdetr" not in start
    if Path(start).is_absolute():
        is_yolo = _holds_yolo(start)
        start = plain_copy(start)
    # Ultralytics warns that RT-DETR's matching can give NaN in reduced precision.
    bf16 = is_yolo and torch_uses_bf16(device, precision)
    shared = {"device": device, "plots": False, "imgsz": recipe["imgsz"], "batch": recipe["batch"]}
    if resumable:
        shared["workers"] = LOADER_WORKERS
    overrides = {
        "model": start,
        "data": str(Path(dataset, "data.yaml")),
        "save_dir": folder,
        "seed": seed,
        "deterministic": True,
        # "auto" would pick the optimiser by the size of the mix.
        "optimizer": "AdamW",
        "warmup_bias_lr": 0.0,
        "cos_lr": True,
        # Mixed precision is left to precision.py, which keeps the boxes in fp32.
        "amp": False,
        # Otherwise a class's spelling decides whether pretrained outputs are reused.
        "cls_remap": False,
    }
    make_trainer = trainer_class(is_yolo, device, resumable)
    trainer = make_trainer(overrides=recipe | shared | overrides)
    trainer.bf16 = bf16

    def check_run(_: Any) -> None:
        check_loaded(trainer.train_loader.dataset, "train", counts["train"])
        check_loaded(trainer.test_loader.dataset, "val", counts["val"])
        if trainer.batch_size != recipe["batch"]:
            raise OutOfMemory(f"A batch of {recipe['batch']} does not fit in memory. Lower --batch or --imgsz.")
        rates = {group["initial_lr"] for group in trainer.optimizer.param_groups}
        if type(trainer.optimizer) is not torch.optim.AdamW or rates != {recipe["lr0"]}:
            raise BoxvetError(f"Ultralytics chose {type(trainer.optimizer).__name__} at {rates} over the recipe's.")

    def use_threads(_: Any) -> None:
        if device == "cpu":
            torch.set_num_threads(threads)

    trainer.add_callback("on_train_start", use_threads)
    trainer.add_callback("on_train_epoch_start", check_run)
    _report_epochs(trainer, send)
    trainer.train()

    predictions, ultralytics_map = {}, {}
    if "test" in counts:
        make_validator = RecordingValidator if is_yolo else RecordingRtDetrValidator
        for split, description in (("val", "data.yaml"), ("test", "test.yaml")):
            # With `rect`, an image's padding, and so its boxes, would depend on the others in its batch.
            options = {"data": str(Path(dataset, description)), "save_json": True, "conf": 0.001, "rect": False}
            validator = make_validator(save_dir=Path.cwd(), args=shared | options)
            validator.add_callback("on_val_start", use_threads)
            metrics = validator(model=plain_copy(trainer.best))
            ultralytics_map[split] = float(metrics["metrics/mAP50-95(B)"])
            check_loaded(validator.dataloader.dataset, split, counts[split])
            predictions[split] = validator.rows

    conditions = {
        "epochs": trainer.epoch + 1,
        "device": torch.cuda.get_device_name(device) if device.startswith("cuda") else device,
        "precision": "bf16" if bf16 else "fp32",
        "optimizer": type(trainer.optimizer).__name__,
        "batch": trainer.batch_size,
        "resumed_at": getattr(trainer, "resumed_at", []),
        "threads": threads,
        "loader_workers": trainer.train_loader.num_workers,
        "processor": f"{get_cpu_info()}, {os.cpu_count()} cores",
        "machine": platform.machine(),
        "versions": {name: version(name) for name in ("boxvet", "torch", "ultralytics-opencv-headless", "pycocotools")},
    }
    send(
        weights=str(trainer.best),
        conditions=conditions,
        predictions=predictions,
        ultralytics_map=ultralytics_map,
    )


def _holds_yolo(checkpoint: str) -> bool:
    """False for RT-DETR. A checkpoint of any other kind is refused."""
    head = load_detector(checkpoint, (*YOLO_HEADS, RTDETR_HEAD)).model[-1]
    return type(head).__name__ != RTDETR_HEAD


def _report_epochs(trainer: Any, send: Callable[..., None]) -> None:
    moments: list[float] = []

    def report(_: Any) -> None:
        began, trained, *validated = moments
        moments.clear()
        ended = time.monotonic()
        gpu_share = 0.0
        if trainer.device.type == "cuda":
            used = torch.cuda.max_memory_reserved(trainer.device) + _GPU_BYTES_AT_REST
            gpu_share = used / torch.cuda.get_device_properties(trainer.device).total_memory
        epoch = Epoch(
            number=trainer.epoch + 1,
            val_map=float(trainer.fitness or 0),
            seconds=ended - began,
            training=trained - began,
            validating=validated[-1] - trained if validated else 0.0,
            gpu_share=gpu_share,
        )
        send(epoch=epoch)

    for event in ("on_train_epoch_start", "on_train_epoch_end", "on_val_end"):
        trainer.add_callback(event, lambda _: moments.append(time.monotonic()))
    trainer.add_callback("on_fit_epoch_end", report)
