"""Ultralytics' trainers, with boxvet's changes."""

from copy import copy
from typing import Any, override

import torch
from ultralytics.models.rtdetr.train import RTDETRTrainer
from ultralytics.models.yolo.detect import DetectionTrainer
from ultralytics.utils.torch_utils import strip_optimizer

from boxvet.models.yolo.child.precision import lower_precision
from boxvet.models.yolo.child.resuming import Resumable
from boxvet.models.yolo.child.validation import PatientValidator


def trainer_class(is_yolo: bool, device: str, resumable: bool) -> Any:
    base: Any = FastTrainer
    if not is_yolo:
        base = RtDetrTrainer
    elif device == "mps":
        # Channels-last tensors give wrong numbers on Apple's GPUs.
        base = Trainer
    if not resumable:
        return base
    return type(base.__name__, (Resumable, base), {})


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


class FastTrainer(Trainer):
    """The stock recipe, channels-last, with a fused optimiser, and with the network (not the loss) in bf16 if asked."""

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
        lower_precision(type(self.model), self.bf16)
