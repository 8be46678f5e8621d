"""What a network is asked about each picture, and how its logits become a score for each class."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch

from boxvet.errors import BoxvetError
from boxvet.models.hub_detectors.child.families import Scoring
from boxvet.models.hub_detectors.child.loading import Detector

# Grounding DINO ends a prompt at either of these.
_WITHOUT_STOPS = str.maketrans(".?", "  ")


class Question(NamedTuple):
    """One pass of the network."""

    text: dict[str, torch.Tensor]
    """Its inputs beside the picture."""
    score: Callable[[torch.Tensor], torch.Tensor]
    """From boxes x logits to boxes x labels. A label is one of the detector's own classes, or a prompt."""
    first_label: int = 0


def questions_for(detector: Detector, prompts: Sequence[str] | None) -> list[Question]:
    if detector.family.scoring is Scoring.SOFTMAX:
        return [Question({}, _softmax_without_background)]
    if detector.family.scoring is Scoring.SIGMOID:
        return [Question({}, torch.sigmoid)]
    if not prompts:
        raise BoxvetError("An open-vocabulary detector needs the names of the classes to look for.")
    phrases = [prompt.replace("_", " ") for prompt in prompts]
    config = detector.network.config
    if detector.family.scoring is Scoring.PROMPTS:
        return [_separate_prompts(detector.tokenizer, phrases, config.text_config.max_position_embeddings)]
    return list(_listed_prompts(detector.tokenizer, phrases, config.max_text_len))


def _softmax_without_background(logits: torch.Tensor) -> torch.Tensor:
    return logits.softmax(dim=1)[:, :-1]


def _separate_prompts(tokenizer: Any, phrases: list[str], most_tokens: int) -> Question:
    text = tokenizer(phrases, padding="max_length", truncation=True, max_length=most_tokens, return_tensors="pt")
    return Question({"input_ids": text.input_ids, "attention_mask": text.attention_mask}, torch.sigmoid)


def _listed_prompts(tokenizer: Any, phrases: list[str], most_tokens: int) -> Iterator[Question]:
    """Texts such as "cat. traffic light.", as many as it takes, since the network ignores the end of a long one."""
    full_stop = tokenizer.convert_tokens_to_ids(".")
    # The tokens that open and close the text take a place each.
    room = most_tokens - 2
    listed: list[list[int]] = []
    first_label = 0
    for label, phrase in enumerate(phrases):
        words = tokenizer.encode(phrase.lower().translate(_WITHOUT_STOPS), add_special_tokens=False)
        if not words:
            raise BoxvetError(f"The class name {phrase!r} has no word for the detector to look for.")
        entry = [*words[: room - 1], full_stop]
        if sum(map(len, listed)) + len(entry) > room:
            yield _one_list(tokenizer, listed, first_label)
            listed = []
            first_label = label
        listed.append(entry)
    yield _one_list(tokenizer, listed, first_label)


def _one_list(tokenizer: Any, entries: list[list[int]], first_label: int) -> Question:
    tokens = [tokenizer.cls_token_id]
    spans = []
    for entry in entries:
        start = len(tokens)
        tokens += entry
        spans.append(slice(start, len(tokens) - 1))
    input_ids = torch.tensor([[*tokens, tokenizer.sep_token_id]])
    text = {
        "input_ids": input_ids,
        "attention_mask": torch.ones_like(input_ids),
        "token_type_ids": torch.zeros_like(input_ids),
    }
    return Question(text, partial(_mean_over_words, spans), first_label)


def _mean_over_words(spans: list[slice], logits: torch.Tensor) -> torch.Tensor:
    """The best token alone would not tell "stop sign" from "speed sign" when that token is "sign"."""
    token_scores = logits.sigmoid()
    return torch.stack([token_scores[:, span].mean(dim=1) for span in spans], dim=1)
