"""Streams images through a transformers detector."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import torch

from boxvet.boxes import Boxes, Floats
from boxvet.cores import memory_bytes, thread_count
from boxvet.errors import BoxvetError
from boxvet.models.encoders.networks import read_picture
from boxvet.models.hub_detectors.child.loading import Detector, load_detector
from boxvet.models.hub_detectors.child.pictures import corners_in, prepare
from boxvet.models.hub_detectors.child.questions import Question, questions_for
from boxvet.models.hub_detectors.child.selection import classified, most_confident, without_repeats
from boxvet.models.runtime.devices import choose_device

# These networks take large pictures, and attention over one can need gigabytes.
_MEMORY_PER_PICTURE = 3 << 30


def run(
    send: Callable[..., None],
    folder: str,
    paths: list[str],
    imgsz: int | None,
    conf: float,
    class_map: list[int],
    prompts: list[str] | None,
    most_objects: int,
    device: str,
) -> None:
    device = choose_device(device)
    # TF32 would move a GPU's boxes away from a CPU's.
    torch.backends.cudnn.allow_tf32 = False
    detector = load_detector(Path(folder))
    detector.network.to(device)
    questions = questions_for(detector, prompts)
    # A GPU takes one picture at a time, while the other threads prepare theirs.
    turn = nullcontext() if device == "cpu" else threading.Lock()

    def detect(path: str) -> Boxes:
        picture = read_picture(path)
        pixels = prepare(detector, picture, imgsz)
        rows = []
        for question in questions:
            with turn:
                centred, scores = _ask(detector, pixels, question)
            corners = corners_in(picture, detector, centred)
            rows += classified(corners, scores, class_map[question.first_label :], conf).to_rows()
        boxes = Boxes.from_rows(rows)
        # The others are trained to give each object a single box.
        if detector.family.is_open_vocabulary:
            boxes = without_repeats(boxes)
        return most_confident(boxes, most_objects)

    with _threads() as threads:
        for index, boxes in enumerate(threads.map(detect, paths, buffersize=4 * thread_count())):
            send(index=index, rows=boxes.to_rows())


def _threads() -> ThreadPoolExecutor:
    """A picture for each core, as far as memory allows, which is quicker than all cores on one picture."""
    cores = min(torch.get_num_threads(), thread_count())
    workers = max(1, min(cores, memory_bytes() // _MEMORY_PER_PICTURE))
    return ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(cores // workers,))


def _ask(detector: Detector, pixels: dict[str, torch.Tensor], question: Question) -> tuple[Floats, Floats]:
    """Each box's centre and size, and its score for each label."""
    inputs = {name: tensor.to(detector.network.device) for name, tensor in (pixels | question.text).items()}
    with torch.inference_mode():
        outputs = detector.network(**inputs)
    centred = outputs.pred_boxes[0].cpu()
    scores = question.score(outputs.logits[0].cpu())
    if centred.isnan().any() or scores.isnan().any():
        raise BoxvetError(f"The detector in {detector.network.name_or_path} gives NaN, so its weights are damaged.")
    return centred.double().numpy(), scores.double().numpy()
