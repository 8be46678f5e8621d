"""One training run. Runs in the child."""

import platform
from collections.abc import Callable
from copy import copy
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

# Read before Ultralytics is imported, which would lower it.
_THREADS = torch.get_num_threads()

from ultralytics.models.yolo.detect import DetectionTrainer  # noqa: E402
from ultralytics.utils.torch_utils import strip_optimizer  # noqa: E402

from boxvet.detector.checkpoint import load_detector, plain_copy  # noqa: E402
from boxvet.detector.hardware import choose_device, torch_uses_bf16  # noqa: E402
from boxvet.detector.validation import PatientValidator, RecordingValidator, check_loaded  # noqa: E402
from boxvet.errors import BoxvetError  # noqa: E402


class Trainer(DetectionTrainer):
    def get_validator(self) -> PatientValidator:
        return PatientValidator(
            self.test_loader, save_dir=self.save_dir, args=copy(self.args), _callbacks=self.callbacks
        )

    def final_eval(self) -> None:
        """The caller scores the best checkpoint itself, so the stock pass over it is spared."""
        strip_optimizer(self.best)


class CpuTrainer(Trainer):
    """The stock recipe on all cores, channels-last, with the network (not the loss) in bf16 if asked."""

    bf16 = False

    def get_model(self, *arguments: Any, **options: Any) -> Any:
        return super().get_model(*arguments, **options).to(memory_format=torch.channels_last)

    def build_optimizer(self, *arguments: Any, **options: Any) -> Any:
        optimizer = super().build_optimizer(*arguments, **options)
        return torch.optim.AdamW([group | {"fused": True} for group in optimizer.param_groups])

    def _setup_train(self) -> None:
        super()._setup_train()
        torch.set_num_threads(_THREADS)
        # Set on the class, as checkpoints pickle whatever is set on the model itself.
        model_class = type(self.model)
        model_class._predict_once = _fast_forward(model_class._predict_once, lambda: self.bf16)


def _fast_forward(forward: Callable[..., Any], use_bf16: Callable[[], bool]) -> Callable[..., Any]:
    def fast(model: Any, images: torch.Tensor, *arguments: Any) -> Any:
        images = images.contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", torch.bfloat16, enabled=use_bf16() and model.training):
            return _as_fp32(forward(model, images, *arguments))

    return fast


def _as_fp32(output: Any) -> Any:
    if isinstance(output, dict):
        # The loss reads only the shapes of the feature maps.
        return {name: value if name == "feats" else _as_fp32(value) for name, value in output.items()}
    return output.float() if isinstance(output, torch.Tensor) else output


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
) -> None:
    device = choose_device(device)
    bf16 = torch_uses_bf16(device, precision)
    if Path(start).is_absolute():
        load_detector(start)
        start = plain_copy(start)
    shared = {"device": device, "plots": False, "imgsz": recipe["imgsz"], "batch": recipe["batch"]}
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
        # Plain True would download a model to test fp16 with.
        "amp": "bf16" if bf16 and device != "cpu" else False,
        # Otherwise a class's spelling decides whether pretrained outputs are reused.
        "cls_remap": False,
    }
    trainer = (CpuTrainer if device == "cpu" else Trainer)(overrides=recipe | shared | overrides)
    trainer.bf16 = bf16

    def check_run(_: Any) -> None:
        check_loaded(trainer.train_loader.dataset, "train", counts["train"])
        check_loaded(trainer.test_loader.dataset, "val", counts["val"])
        if trainer.batch_size != recipe["batch"]:
            raise BoxvetError(f"A batch of {recipe['batch']} does not fit in memory. Lower --batch or --imgsz.")

    trainer.add_callback("on_train_epoch_start", check_run)
    trainer.add_callback("on_fit_epoch_end", lambda _: send(epochs_done=1))
    trainer.train()

    predictions, ultralytics_map = {}, {}
    if "test" in counts:
        for split, description in (("val", "data.yaml"), ("test", "test.yaml")):
            options = {"data": str(Path(dataset, description)), "save_json": True, "conf": 0.001}
            validator = RecordingValidator(save_dir=Path.cwd(), args=shared | options)
            validator.add_callback("on_val_start", lambda _: torch.set_num_threads(_THREADS))
            ultralytics_map[split] = float(validator(model=plain_copy(trainer.best))["metrics/mAP50-95(B)"])
            check_loaded(validator.dataloader.dataset, split, counts[split])
            predictions[split] = validator.rows

    conditions = {
        "epochs": trainer.epoch + 1,
        "device": torch.cuda.get_device_name(device) if device.startswith("cuda") else device,
        "precision": "bf16" if bf16 else "fp32",
        "threads": _THREADS,
        "machine": platform.machine(),
        "versions": {name: version(name) for name in ("boxvet", "torch", "ultralytics-opencv-headless")},
    }
    send(
        weights=str(trainer.best),
        conditions=conditions,
        predictions=predictions,
        ultralytics_map=ultralytics_map,
    )
