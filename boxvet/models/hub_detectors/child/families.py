"""The kinds of detector that boxvet runs, and how they differ."""

from enum import Enum, auto
from typing import NamedTuple


class Scoring(Enum):
    """What the logits of a box mean."""

    SOFTMAX = auto()
    """The classes compete, and the last logit is for no object."""
    SIGMOID = auto()
    """Each class is judged alone."""
    PROMPTS = auto()
    """There is a logit for each prompt."""
    TOKENS = auto()
    """There is a logit for each token of one text that lists the prompts."""


class Shape(Enum):
    """What pictures a network takes."""

    ANY = auto()
    SQUARE = auto()
    FIXED = auto()
    """Only those of the size that it learnt its positions for."""


class Family(NamedTuple):
    scoring: Scoring
    shape: Shape

    @property
    def is_open_vocabulary(self) -> bool:
        return self.scoring in (Scoring.PROMPTS, Scoring.TOKENS)


FAMILIES = {
    "conditional_detr": Family(Scoring.SIGMOID, Shape.ANY),
    "d_fine": Family(Scoring.SIGMOID, Shape.SQUARE),
    "dab-detr": Family(Scoring.SIGMOID, Shape.ANY),
    "deformable_detr": Family(Scoring.SIGMOID, Shape.ANY),
    "deimv2": Family(Scoring.SIGMOID, Shape.FIXED),
    "detr": Family(Scoring.SOFTMAX, Shape.ANY),
    "grounding-dino": Family(Scoring.TOKENS, Shape.ANY),
    "lw_detr": Family(Scoring.SIGMOID, Shape.FIXED),
    "mm-grounding-dino": Family(Scoring.TOKENS, Shape.ANY),
    "owlv2": Family(Scoring.PROMPTS, Shape.FIXED),
    "owlvit": Family(Scoring.PROMPTS, Shape.FIXED),
    "rf_detr": Family(Scoring.SIGMOID, Shape.FIXED),
    "rt_detr": Family(Scoring.SIGMOID, Shape.SQUARE),
    "rt_detr_v2": Family(Scoring.SIGMOID, Shape.SQUARE),
    "table-transformer": Family(Scoring.SOFTMAX, Shape.ANY),
    "yolos": Family(Scoring.SOFTMAX, Shape.ANY),
}
"""By the `model_type` of config.json. Others are refused, since a wrong guess would give wrong boxes and no error."""
