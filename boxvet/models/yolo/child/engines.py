"""The two ways to run the network: OpenVINO on a CPU, torch on a GPU.

An engine's `for_canvas` gives a function, safe to call from `threads` threads, from N x H x W x 3 RGB bytes
to the logits of `RawNetwork`.
"""

import json
import threading
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from boxvet.cores import thread_count
from boxvet.files import file_digest, write_file
from boxvet.models.runtime.devices import torch_uses_bf16

# They decode the next pictures while the cores are busy with the network.
_SPARE_THREADS = 2

type Forward = Callable[[NDArray[np.uint8]], list[NDArray[Any]]]


class OpenVinoEngine:
    batch = 1

    def __init__(self, weights: str, precision: str, cache: Path) -> None:
        import openvino

        self._core = openvino.Core()
        cache.mkdir(parents=True, exist_ok=True)
        self._model = cache / f"{file_digest(Path(weights))[:16]}-openvino-{version('openvino')}.xml"
        # Written last, so it also marks the conversion as complete.
        facts = self._model.with_suffix(".json")
        with FileLock(self._model.with_suffix(".lock")):
            if not all(self._model.with_suffix(part).exists() for part in (".xml", ".bin", ".json")):
                facts.unlink(missing_ok=True)
                stride = self._convert(weights)
                write_file(facts, json.dumps({"stride": stride}))
        self.stride: int = json.loads(facts.read_text())["stride"]
        native_bf16 = "BF16" in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self._precision = "bf16" if precision == "auto" and native_bf16 else "f32"
        self.threads = thread_count() + _SPARE_THREADS

    def _convert(self, weights: str) -> int:
        import openvino
        import torch

        from boxvet.models.yolo.child.network import RawNetwork

        network = RawNetwork(weights)
        example = torch.zeros(1, 3, 4 * network.stride, 4 * network.stride)
        # One conversion serves every canvas, as their sides are all multiples of the stride.
        sides = {2: network.stride * torch.export.Dim("rows"), 3: network.stride * torch.export.Dim("columns")}
        program = torch.export.export(network, (example,), dynamic_shapes=[sides])
        model = openvino.convert_model(program)
        openvino.save_model(model, self._model, compress_to_fp16=False)
        return network.stride

    def for_canvas(self, height: int, width: int) -> Forward:
        import openvino

        model = self._core.read_model(self._model)
        model.reshape([1, 3, height, width])
        steps = openvino.preprocess.PrePostProcessor(model)
        steps.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
        steps.input().model().set_layout(openvino.Layout("NCHW"))
        steps.input().preprocess().convert_element_type(openvino.Type.f32).scale(255.0)
        inference_threads = self.threads - _SPARE_THREADS
        options = {
            "NUM_STREAMS": str(inference_threads),
            "INFERENCE_NUM_THREADS": str(inference_threads),
            "INFERENCE_PRECISION_HINT": self._precision,
        }
        compiled = self._core.compile_model(steps.build(), "CPU", options)
        local = threading.local()

        def forward(images: NDArray[np.uint8]) -> list[NDArray[Any]]:
            if not hasattr(local, "request"):
                local.request = compiled.create_infer_request()
            local.request.start_async(images, share_inputs=True)
            local.request.wait()
            return [tensor.data for tensor in local.request.output_tensors]

        return forward


class TorchEngine:
    batch = 16
    threads = 4

    def __init__(self, weights: str, precision: str, device: str) -> None:
        import torch

        from boxvet.models.yolo.child.network import RawNetwork

        self._device = device
        self._dtype = torch.bfloat16 if torch_uses_bf16(device, precision) else torch.float32
        self._network = RawNetwork(weights).to(device, self._dtype)
        self._turn = threading.Lock()
        self.stride = self._network.stride

    def for_canvas(self, height: int, width: int) -> Forward:
        import torch

        def forward(images: NDArray[np.uint8]) -> list[NDArray[Any]]:
            with self._turn, torch.inference_mode():
                batch = torch.from_numpy(images).to(self._device).permute(0, 3, 1, 2).contiguous()
                outputs = self._network((batch / 255).to(self._dtype))
                return [output.float().cpu().numpy() for output in outputs]

        return forward
