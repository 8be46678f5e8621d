"""Loads a detector from a folder, without running any code or pickle that is in it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoImageProcessor,
    AutoModelForObjectDetection,
    AutoModelForZeroShotObjectDetection,
    AutoTokenizer,
)

from boxvet.errors import BoxvetError
from boxvet.models.hub_detectors.child.families import FAMILIES, Family

_DATA_ONLY = {"local_files_only": True, "trust_remote_code": False}


@dataclass(frozen=True)
class Detector:
    family: Family
    network: Any
    image_processor: Any
    tokenizer: Any
    """None for a detector with classes of its own."""


def load_detector(folder: Path) -> Detector:
    family = _family_of(folder)
    auto_model = AutoModelForZeroShotObjectDetection if family.is_open_vocabulary else AutoModelForObjectDetection
    try:
        network, loading = auto_model.from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **_DATA_ONLY
        )
        image_processor = AutoImageProcessor.from_pretrained(folder, **_DATA_ONLY)
        tokenizer = AutoTokenizer.from_pretrained(folder, **_DATA_ONLY) if family.is_open_vocabulary else None
    except Exception as error:  # transformers has no error class of its own.
        cause = " ".join(str(error).split())[:300]
        raise BoxvetError(f"{folder} holds no detector that can be loaded ({cause}).") from error
    # transformers would fill missing weights with random numbers and carry on.
    if missing := sorted(loading["missing_keys"]):
        raise BoxvetError(f"{folder} lacks {len(missing)} of the detector's weights, such as {missing[0]}.")
    # It would also make do with an empty vocabulary, to which all prompts are alike.
    if tokenizer is not None and len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise BoxvetError(f"{folder} lacks the tokenizer's vocabulary, such as tokenizer.json.")
    return Detector(family, network.eval(), image_processor, tokenizer)


def _family_of(folder: Path) -> Family:
    try:
        model_type = str(json.loads((folder / "config.json").read_bytes())["model_type"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BoxvetError(f"{folder} has no config.json with a model_type, so it is no transformers model.") from error
    if model_type not in FAMILIES:
        raise BoxvetError(
            f"{folder} holds a model of the type {model_type}, which is no detector that boxvet can run. "
            f"Those are: {', '.join(FAMILIES)}."
        )
    return FAMILIES[model_type]
