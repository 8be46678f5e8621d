"""Embeds what the cache lacks. Runs in the child."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch

from boxvet.cores import core_count
from boxvet.errors import BoxvetError
from boxvet.models.encoders.cache import open_cache
from boxvet.models.encoders.embeddings import View
from boxvet.models.encoders.networks import NETWORKS, read_picture
from boxvet.models.runtime.devices import choose_device, torch_uses_bf16

_CPU_BATCH, _GPU_BATCH = 4, 16
_GPU_THREADS = 4
_BATCHES_PER_COMMIT = 8


def run(
    send: Callable[..., None],
    kind: str,
    weights: str,
    views: list[Any],
    caches: dict[str, str],
    device: str,
    precision: str,
) -> None:
    device = choose_device(device)
    bf16 = NETWORKS[kind].bf16_is_safe and torch_uses_bf16(device, precision)
    precision = "bf16" if bf16 else "fp32"
    # With TF32, convolutions on a GPU would keep only ten bits of each number's mantissa.
    torch.backends.cudnn.allow_tf32 = False
    with open_cache(Path(caches[precision])) as cache:
        known = cache.keys()
        view_by_key = {view.key: view for view in map(View._make, views)}
        missing = [view for key, view in view_by_key.items() if key not in known]
        send(precision=precision, missing=len(missing))
        network = NETWORKS[kind](weights).eval().to(device)
        for layer in network.modules():
            # Only the products are in bf16. The sums between layers stay in fp32.
            if bf16 and isinstance(layer, torch.nn.Linear):
                layer.bfloat16()

        # Threads take turns on a GPU, since two calls at once crash Apple's.
        turn = nullcontext() if device == "cpu" else threading.Lock()

        def embed(batch: Sequence[View]) -> list[tuple[str, Any]]:
            images = torch.stack([network.prepare(read_picture(view.path).crop(view.window)) for view in batch])
            with turn, torch.inference_mode(), torch.autocast(torch.device(device).type, torch.bfloat16, enabled=bf16):
                features = network(images.to(device)).float().cpu().numpy()
            if not np.isfinite(features).all():
                raise BoxvetError(
                    f"{weights} gives NaN or infinite features. Check the file, or set precision to fp32."
                )
            return [(view.key, row) for view, row in zip(batch, features, strict=True)]

        # A batch for each core is quicker than all cores on one batch, and decodes while others compute.
        cores = min(torch.get_num_threads(), core_count())
        workers = cores if device == "cpu" else _GPU_THREADS
        batch_size = _CPU_BATCH if device == "cpu" else _GPU_BATCH
        with ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,)) as threads:
            batches_per_commit = workers * _BATCHES_PER_COMMIT
            embedded = threads.map(embed, batched(missing, batch_size), buffersize=batches_per_commit)
            for batches in batched(embedded, batches_per_commit):
                done = [pair for batch in batches for pair in batch]
                cache.put(done)
                send(done=len(done))
