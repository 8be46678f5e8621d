"""Simulated annotators who work through outages, and remember what the server acknowledged."""

import random
import threading
import time
import zlib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

from boxvet import BoxvetError
from boxvet.boxes import Box
from boxvet.labeling.studio.annotator import sign_up
from boxvet.labeling.studio.client import NotFound
from boxvet.labeling.studio.task_json import editor_regions

_SKIPS, _DISSENTS, _EDITS = 0.03, 0.05, 0.05


class Annotators:
    """Each answer is one box that no teacher would draw, so a label shows whether it came from an answer."""

    def __init__(self, classes, project):
        self._classes, self._project = classes, project
        self.seconds_per_image = 1.0
        self.sent = defaultdict(set)
        """By source: the left edge of every box that was ever sent."""
        self.acknowledged = {}
        """By the answer's id: its source, and the left edges that it may have now."""
        self.withdrawn_while_open = []
        """The sources of the tasks that were gone when their annotator submitted."""

    @contextmanager
    def at_work(self, owner, count, seed):
        stop = threading.Event()
        with ExitStack() as stack, ThreadPoolExecutor(count) as threads:
            people = [stack.enter_context(sign_up(owner)) for _ in range(count)]
            working = [
                threads.submit(self._work, one, random.Random(f"{seed} {n}"), stop) for n, one in enumerate(people)
            ]
            try:
                yield
            finally:
                stop.set()
            for future in working:
                future.result()

    def _work(self, studio, chance, stop):
        own = []
        while not stop.wait(self.seconds_per_image * 0.2):
            # The queue is empty, or the server is down.
            with suppress(BoxvetError):
                if own and chance.random() < _EDITS and self.seconds_per_image > 0.5:
                    self._edit(studio, chance.choice(own))
                else:
                    own += self._answer(studio, chance)

    def _box(self, source, dissent):
        left = round(0.6 * dissent + zlib.crc32(source.encode()) % 300 / 1000, 3)
        self.sent[source].add(left)
        return left, editor_regions({"drawn": Box(0, left, 0.9, left + 0.05, 0.93)}, self._classes)

    def _answer(self, studio, chance):
        task = studio.call("GET", f"/api/projects/{self._project}/next/")
        source, skips = task["data"]["source"], chance.random() < _SKIPS
        left, result = (None, []) if skips else self._box(source, chance.random() < _DISSENTS)
        answer = {"result": result, "lead_time": 4, "was_cancelled": skips}
        time.sleep(self.seconds_per_image * chance.uniform(0.3, 1.3))
        try:
            given = studio.call("POST", f"/api/tasks/{task['id']}/annotations/", json=answer)
        except NotFound:
            self.withdrawn_while_open.append(source)
            return []
        self.acknowledged[given["id"]] = (source, {left})
        return [] if skips else [given["id"]]

    def _edit(self, studio, answer):
        source, possible = self.acknowledged[answer]
        left, result = self._box(source, dissent=max(possible) < 0.6)
        possible.add(left)
        studio.call("PATCH", f"/api/annotations/{answer}/", json={"result": result})
        self.acknowledged[answer] = (source, {left})
