"""Ultralytics' trainers, with boxvet's changes. Runs in the child."""

from collections.abc import Callable
from copy import copy
from typing import Any, override

import torch
from ultralytics.models.rtdetr.train import RTDETRTrainer
from ultralytics.models.yolo.detect import DetectionTrainer
from ultralytics.utils.torch_utils import strip_optimizer

from boxvet.detector.resuming import Resumable
from boxvet.detector.validation import PatientValidator


def trainer_class(is_yolo: bool, on_cpu: bool, resumable: bool) -> Any:
    base = RtDetrTrainer if not is_yolo else CpuTrainer if on_cpu else Trainer
    return type(base.__name__, (Resumable, base), {}) if resumable else base


class NoFinalPass:
    """The caller scores the best checkpoint itself, so the stock pass over it is spared."""

    def final_eval(self: Any) -> None:
        strip_optimizer(self.best)


class RtDetrTrainer(NoFinalPass, RTDETRTrainer):
    pass


class Trainer(NoFinalPass, DetectionTrainer):
    @override
    def get_validator(self) -> PatientValidator:
        return PatientValidator(
            self.test_loader, save_dir=self.save_dir, args=copy(self.args), _callbacks=self.callbacks
        )


class CpuTrainer(Trainer):
    """The stock recipe, channels-last, with the network (not the loss) in bf16 if asked."""

    bf16 = False

    @override
    def get_model(self, *arguments: Any, **options: Any) -> Any:
        return super().get_model(*arguments, **options).to(memory_format=torch.channels_last)

    @override
    def build_optimizer(self, *arguments: Any, **options: Any) -> Any:
        optimizer = super().build_optimizer(*arguments, **options)
        return torch.optim.AdamW([group | {"fused": True} for group in optimizer.param_groups])

    @override
    def _setup_train(self) -> None:
        super()._setup_train()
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
