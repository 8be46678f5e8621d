"""Streams images through a detector."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from pathlib import Path

import cv2
import numpy as np

from boxvet.errors import BoxvetError
from boxvet.models.runtime.devices import choose_device
from boxvet.models.yolo.child.decoding import Letterbox, decode, most_boxes_for
from boxvet.models.yolo.child.engines import Forward, OpenVinoEngine, TorchEngine

_IMAGES_PER_MESSAGE = 32
_BATCHES_QUEUED = 256

type IndexedRows = list[tuple[int, list[list[float]]]]


def run(
    send: Callable[..., None],
    weights: str,
    images: list[tuple[str, int, int]],
    imgsz: int,
    conf: float,
    class_map: list[int],
    most_objects: int,
    cache: str,
    device: str,
    precision: str,
) -> None:
    device = choose_device(device)
    engine: OpenVinoEngine | TorchEngine
    if device == "cpu":
        engine = OpenVinoEngine(weights, precision, Path(cache))
    else:
        engine = TorchEngine(weights, precision, device)
    waiting: IndexedRows = []
    for batch in predict_with(engine, images, imgsz, conf, class_map, most_objects):
        waiting += batch
        if len(waiting) >= _IMAGES_PER_MESSAGE:
            send(boxes=waiting)
            waiting = []
    send(boxes=waiting)


def predict_with(
    engine: OpenVinoEngine | TorchEngine,
    images: list[tuple[str, int, int]],
    imgsz: int,
    conf: float,
    class_map: list[int],
    most_objects: int,
) -> Iterator[IndexedRows]:
    cv2.setNumThreads(0)
    paths = [path for path, _, _ in images]
    letterboxes = [Letterbox.fit(width, height, imgsz, engine.stride) for _, width, height in images]
    by_canvas = defaultdict(list)
    for index, letterbox in enumerate(letterboxes):
        by_canvas[letterbox.canvas].append(index)

    def predict_batch(forward: Forward, indices: Sequence[int]) -> IndexedRows:
        canvases = np.stack([letterboxes[index].place(_read(paths[index])) for index in indices])
        logits = forward(canvases)
        predicted = []
        for slot, index in enumerate(indices):
            own_logits = [level[slot] for level in logits]
            boxes = decode(own_logits, letterboxes[index], conf, class_map, most_boxes_for(most_objects))
            predicted.append((index, boxes.to_rows()))
        return predicted

    with ThreadPoolExecutor(engine.threads) as threads:
        for canvas, indices in by_canvas.items():
            work = partial(predict_batch, engine.for_canvas(*canvas))
            first, *others = batched(indices, engine.batch)
            # The first batch runs alone: OpenVINO's bindings can deadlock if two threads make their first call at once.
            yield work(first)
            yield from threads.map(work, others, buffersize=_BATCHES_QUEUED)


def _read(path: str) -> cv2.typing.MatLike:
    picture = cv2.imdecode(np.fromfile(path, dtype=np.uint8), cv2.IMREAD_COLOR_RGB)
    if picture is None:
        raise BoxvetError(f"{path} in the workspace's image store is damaged. Restore it from a backup.")
    return picture
