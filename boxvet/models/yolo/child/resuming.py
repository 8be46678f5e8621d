"""Lets a run go on from its last epoch.

Ultralytics' own last.pt is written in place, so a kill or a full disk ruins it. It also holds only the averaged
weights, in half precision, so a run that resumes from it differs from one that was never interrupted.
"""

import io
import random
from pathlib import Path
from typing import Any

import numpy as np
import torch

from boxvet.errors import BoxvetError
from boxvet.files import write_file
from boxvet.models.yolo.jobs import CHECKPOINT


class Resumable:
    """A mixin that saves a trainer's whole state after each epoch and restores it. List it before the trainer."""

    _best_weights: Any = None

    def _setup_train(self: Any) -> None:
        super()._setup_train()  # type: ignore[misc]
        self.resumed_at = []
        self.add_callback("on_train_epoch_start", _seed_epoch)
        try:
            state = torch.load(Path(self.save_dir, CHECKPOINT), map_location="cpu", weights_only=True)
        except Exception:  # There is none, or a power cut tore it.
            return
        self.csv.write_text(state["history"])
        self.model.load_state_dict(state["model"])
        self.ema.ema.load_state_dict(state["average"])
        self.optimizer.load_state_dict(state["optimizer"])
        vars(self.stopper).update(state["stopper"])
        self.ema.updates = state["updates"]
        self.best_fitness = state["fitness"]
        self._best_weights = state["best"]
        self.epoch = state["epoch"]
        self.stop = state["stop"]
        self.start_epoch = self.epoch + 1
        self.scheduler.last_epoch = self.epoch
        self.resumed_at = [*state["resumed_at"], self.start_epoch]
        # Mosaics are made of the images that were loaded last.
        for index in state["mosaic"]:
            self.train_loader.dataset.load_image(index)
        # Detectors with no suppression step shift their loss from one head to the other, epoch by epoch.
        criterion = self.model.init_criterion()
        if hasattr(criterion, "update"):
            self.model.criterion = criterion
            for _ in range(self.start_epoch):
                criterion.update()
        if self.stop:
            raise _AlreadyTrained

    def _do_train(self: Any) -> None:
        try:
            super()._do_train()  # type: ignore[misc]
        except _AlreadyTrained:
            self.final_eval()

    def _handle_nan_recovery(self: Any, epoch: int) -> bool:
        """Ultralytics would go back to averaged weights and carry on, which would silently change the experiment."""
        if not all(weights.isfinite().all() for weights in self.model.parameters()):
            raise BoxvetError(f"The weights became NaN in epoch {epoch + 1}. Lower lr0, or set precision to fp32.")
        return False

    def save_model(self: Any) -> bool:
        if self.fitness == self.best_fitness:
            self._best_weights = {name: tensor.clone() for name, tensor in self.ema.ema.state_dict().items()}
        state = {
            "model": self.model.state_dict(),
            "average": self.ema.ema.state_dict(),
            "best": self._best_weights,
            "optimizer": self.optimizer.state_dict(),
            "stopper": {"best_fitness": float(self.stopper.best_fitness), "best_epoch": self.stopper.best_epoch},
            "updates": self.ema.updates,
            "fitness": float(self.best_fitness),
            "history": self.csv.read_text(),
            "epoch": self.epoch,
            "stop": bool(self.stop),
            "resumed_at": self.resumed_at,
            "mosaic": [int(index) for index in self.train_loader.dataset.buffer],
        }
        content = io.BytesIO()
        torch.save(state, content)
        write_file(Path(self.save_dir, CHECKPOINT), content.getvalue())
        return True

    def final_eval(self: Any) -> None:
        """Only now is the best epoch written as a checkpoint of Ultralytics' own kind."""
        self.ema.ema.load_state_dict(self._best_weights)
        self.fitness = self.best_fitness
        super().save_model()  # type: ignore[misc]
        super().final_eval()  # type: ignore[misc]


class _AlreadyTrained(Exception):
    """The run was killed while it was being scored."""


def _seed_epoch(trainer: Any) -> None:
    """An epoch's randomness depends on the seed and its number alone, so it needs no saving."""
    seed = int(np.random.SeedSequence([trainer.args.seed, trainer.epoch]).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    loader = trainer.train_loader
    # Worker processes read ahead, and are too slow to start again for each epoch.
    if not loader.num_workers or trainer.epoch == trainer.start_epoch:
        loader.reset()
        loader.generator.manual_seed(seed)
