"""A YOLO detector cut off before box decoding, which must stay in fp32."""

from typing import Any, override

import torch

from boxvet.models.yolo.child.checkpoint import load_detector


class RawNetwork(torch.nn.Module):
    """Takes N x 3 x H x W images in 0..1. Gives the box logits and then the class logits, for each stride in turn."""

    def __init__(self, weights: str) -> None:
        super().__init__()
        model = load_detector(weights).float().eval().fuse(verbose=False)
        head = model.model[-1]
        branches = head.one2one if head.end2end else head.one2many
        self.body = model.model[:-1]
        self.head_inputs = list(head.f)
        self.stride = max(int(head.stride.max()), 32)
        self.box_branches, self.class_branches = branches["box_head"], branches["cls_head"]
        self.eval().requires_grad_(False)

    @override
    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs: list[Any] = []
        for layer in self.body:
            # Ultralytics' `f`, for "from", has the index or indices of the layers that feed this one.
            if isinstance(layer.f, int):
                outputs.append(layer(outputs[layer.f] if outputs else images))
            else:
                outputs.append(layer([outputs[source] for source in layer.f]))
        levels = zip(self.head_inputs, self.box_branches, self.class_branches, strict=True)
        logits = []
        for source, box_branch, class_branch in levels:
            logits.append(box_branch(outputs[source]))
            logits.append(class_branch(outputs[source]))
        return tuple(logits)
