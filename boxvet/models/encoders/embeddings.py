"""Embeddings from the cache, and from the encoder where the cache has none."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxvet.console import progress
from boxvet.models.encoders.cache import open_cache
from boxvet.models.encoders.weights import Encoder
from boxvet.models.runtime.devices import Compute
from boxvet.models.runtime.process import run_job


class View(NamedTuple):
    """An upright RGB picture, or a part of one."""

    image: str
    """The hash of its content."""
    path: str
    window: tuple[int, int, int, int] | None = None
    """Left, top, right and bottom, in pixels."""

    @property
    def key(self) -> str:
        return " ".join([self.image, *map(str, self.window or ())])


def cache_file(folder: Path, encoder: Encoder, precision: str) -> Path:
    return folder / f"{encoder.kind}-{encoder.digest[:16]}-{precision}.sqlite"


def embed(
    encoder: Encoder, views: Sequence[View], folder: Path, compute: Compute
) -> tuple[dict[str, NDArray[np.float32]], str]:
    """The embeddings by key, and the one precision that all of them were computed in."""
    keys = {view.key for view in views}
    for precision in _precisions_to_try(encoder, views, folder, compute):
        file = cache_file(folder, encoder, precision)
        if file.exists():
            with open_cache(file) as cache:
                if keys <= cache.keys():
                    return {key: cache.get(key) for key in keys}, precision
    raise OSError(f"{folder} was deleted while it was being filled")


def _precisions_to_try(encoder: Encoder, views: Sequence[View], folder: Path, compute: Compute) -> Iterator[str]:
    """Lazy, so that the encoder is started only if no cache has all the views."""
    if compute.precision == "auto":
        yield "bf16"
    yield "fp32"
    yield _fill_cache(encoder, views, folder, compute)


def _fill_cache(encoder: Encoder, views: Sequence[View], folder: Path, compute: Compute) -> str:
    """Embed the missing views in the child process. Returns the precision that it chose."""
    files = {precision: cache_file(folder, encoder, precision) for precision in ("bf16", "fp32")}
    request = {"kind": encoder.kind, "weights": encoder.weights, "views": views, "caches": files, **asdict(compute)}
    with closing(run_job("encoders.embedding", request, folder / "log.txt")) as messages:
        plan = next(messages)
        with progress(f"Embedding with {encoder.name}", plan["missing"]) as advance:
            for message in messages:
                advance(message["done"])
    return str(plan["precision"])
