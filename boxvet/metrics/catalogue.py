"""Every dataset metric's direction and meaning."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

ENCODERS = ("inception", "dinov2")


class Metric(NamedTuple):
    better: Literal["lower", "higher", "nearer 0"]
    meaning: str
    per_encoder: bool = False
    """Its columns end in an encoder's name, as `kd_dinov2` does."""


EMBEDDING_METRICS = {
    "fd": Metric("lower", "Fréchet distance between Gaussians fitted to the two sets", True),
    "fd_infinity": Metric("lower", "FD extrapolated to infinitely many synthetic images", True),
    "kd": Metric("lower", "Kernel distance: unbiased squared MMD with a cubic kernel", True),
    "precision": Metric("higher", "Share of synthetic images that lie among real ones", True),
    "recall": Metric("higher", "Share of real images that lie among synthetic ones", True),
    "density": Metric("higher", "How thickly real images surround synthetic ones; 1 is as for real ones", True),
    "coverage": Metric("higher", "Share of real images with a synthetic one close by", True),
    "authpct": Metric("higher", "Percent of synthetic images that are not suspiciously near a real one", True),
    "sw_approx": Metric("lower", "Approximate sliced Wasserstein distance", True),
    "ct": Metric("nearer 0", "Data-copying statistic: negative for copies, positive for a poor fit", True),
    "ct_modified": Metric("nearer 0", "CT with the real and synthetic sets swapped, which isolates copying", True),
    "fls": Metric("higher", "Likelihood of held-out images under the synthetic set; 100 is as for real ones", True),
    "fls_overfit": Metric(
        "lower", "Percent of synthetic images that favour training over held-out ones, less 50", True
    ),
}
BOX_METRICS = {
    "object_count_wass": Metric("lower", "Wasserstein distance of boxes per image"),
    "object_count_jsd": Metric("lower", "Jensen-Shannon divergence of boxes per image"),
    "complexity_wass": Metric("lower", "Wasserstein distance of boxes + small boxes + occluded boxes per image"),
    "complexity_jsd": Metric("lower", "Jensen-Shannon divergence of that complexity"),
    "difficult_object_ratio_diff": Metric("lower", "Gap in the share of boxes that are small or occluded"),
    "box_size_wass": Metric("lower", "Wasserstein distance of the square root of a box's share of its image"),
    "box_shape_wass": Metric("lower", "Wasserstein distance of the logarithm of a box's aspect ratio"),
    "box_position_wass": Metric("lower", "Wasserstein distance of box centres, averaged over the two axes"),
    "class_jsd": Metric("lower", "Jensen-Shannon divergence of the classes' shares"),
    "strata_jsd": Metric("lower", "Jensen-Shannon divergence of the shares of strata of object count and size"),
}
OBJECT_METRICS = {
    "crop_fd": Metric("lower", "FD between crops of the labelled objects", True),
    "crop_kd": Metric("lower", "KD between crops of the labelled objects", True),
    "strata_kd": Metric("lower", "KD between images of the same stratum, weighted by the real shares", True),
}
METRICS = {
    **EMBEDDING_METRICS,
    **OBJECT_METRICS,
    **BOX_METRICS,
    "teacher_map": Metric(
        "higher", "The teacher's mAP@0.50:0.95 on the pool; too high where reviewers began from its boxes"
    ),
}
COLUMNS = {
    column: metric
    for name, metric in METRICS.items()
    for column in ([f"{name}_{encoder}" for encoder in ENCODERS] if metric.per_encoder else [name])
}
"""The metrics by their names in a results table."""


class Undefined(Exception):
    """A metric has no value for this input. The message says why."""


class Scores(dict[str, float]):
    """Metrics by name. For each that is NaN, `reasons` says why."""

    def __init__(self) -> None:
        super().__init__()
        self.reasons: dict[str, str] = {}

    def attempt(self, names: Sequence[str], compute: Callable[[], Sequence[float]]) -> None:
        try:
            self.update(zip(names, map(float, compute()), strict=True))
        except Undefined as reason:
            self.leave_out(names, str(reason))

    def leave_out(self, names: Sequence[str] | Mapping[str, Metric], reason: str) -> None:
        self.update(dict.fromkeys(names, math.nan))
        self.reasons.update(dict.fromkeys(names, reason))

    def absorb(self, other: Scores, suffix: str = "") -> None:
        self.update({name + suffix: value for name, value in other.items()})
        self.reasons.update({name + suffix: reason for name, reason in other.reasons.items()})
