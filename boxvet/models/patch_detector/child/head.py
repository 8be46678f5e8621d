"""A small detection head on a frozen encoder's patch features, and its training. Runs in the child."""

import math
from collections.abc import Sequence
from typing import NamedTuple, override

import numpy as np
import torch
from torch.nn import functional
from torchvision.ops import batched_nms, box_iou, generalized_box_iou_loss

from boxvet.boxes import Boxes

_WIDTH = 96
# Each patch answers for this many points in each direction, as an object can be smaller than a patch.
_POINTS = 2
_POINTS_PER_OBJECT = 9
_FIRST_CHANCE = 0.01
_IMAGES_PER_STEP = 4
_LEARNING_RATE = 0.003
_SUPPRESSION_IOU = 0.6
_MOST_CANDIDATES, _MOST_BOXES = 2000, 300


class Example(NamedTuple):
    patches: torch.Tensor
    """Features x rows x columns."""
    truth: Boxes


class Outputs(NamedTuple):
    """A row for each point. Places are shares of the image."""

    points: torch.Tensor
    corners: torch.Tensor
    class_logits: torch.Tensor


class Head(torch.nn.Module):
    def __init__(self, feature_count: int, class_count: int) -> None:
        super().__init__()
        self.entry = torch.nn.Conv2d(feature_count, _WIDTH, 1)
        self.blocks = torch.nn.ModuleList(_block(dilation) for dilation in (1, 2, 4, 1))
        self.reaches = torch.nn.Conv2d(_WIDTH, 4 * _POINTS**2, 3, padding=1)
        self.classes = torch.nn.Conv2d(_WIDTH, class_count * _POINTS**2, 1)
        assert self.classes.bias is not None
        torch.nn.init.constant_(self.classes.bias, math.log(_FIRST_CHANCE))

    @override
    def forward(self, patches: torch.Tensor) -> Outputs:
        """For one image, since images differ in shape."""
        hidden = self.entry(functional.dropout2d(patches[None], 0.15, self.training))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        hidden = functional.gelu(hidden)
        log_reaches = functional.pixel_shuffle(self.reaches(hidden), _POINTS)[0]
        class_logits = functional.pixel_shuffle(self.classes(hidden), _POINTS)[0]

        _, rows, columns = log_reaches.shape
        across, down = torch.meshgrid(torch.arange(columns), torch.arange(rows), indexing="xy")
        cell = torch.tensor([1 / columns, 1 / rows], device=patches.device)
        points = (torch.stack([across, down], dim=2).reshape(-1, 2).to(patches.device) + 0.5) * cell
        reaches = 2 * log_reaches.flatten(1).T.clamp(max=5).exp() * cell.repeat(2)
        corners = torch.cat([points - reaches[:, :2], points + reaches[:, 2:]], dim=1)
        return Outputs(points, corners, class_logits.flatten(1).T)


def _block(dilation: int) -> torch.nn.Module:
    return torch.nn.Sequential(
        torch.nn.GroupNorm(8, _WIDTH),
        torch.nn.GELU(),
        torch.nn.Conv2d(_WIDTH, _WIDTH, 3, padding=dilation, dilation=dilation),
    )


def fit_head(examples: Sequence[Example], class_count: int, steps: int, device: str) -> Head:
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    head = Head(len(examples[0].patches), class_count).to(device)
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, total_steps=steps, pct_start=0.1)
    mean_objects = max(1.0, float(np.mean([len(example.truth) for example in examples])))
    for _ in range(steps):
        for index in random.integers(len(examples), size=_IMAGES_PER_STEP):
            patches, truth = _maybe_mirrored(examples[index], random)
            loss = _loss(head(patches.to(device, torch.float32)), truth)
            torch.autograd.backward(loss / mean_objects)
        torch.nn.utils.clip_grad_norm_(head.parameters(), 5)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return head.eval()


def _maybe_mirrored(example: Example, random: np.random.Generator) -> Example:
    """Only the order of the patches turns. Each still shows what it did, so a left arrow stays one."""
    if random.random() < 0.5:
        return example
    patches, truth = example
    xyxy = truth.xyxy[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0]
    return Example(patches.flip(2), Boxes(xyxy, truth.classes, truth.scores))


def _loss(outputs: Outputs, truth: Boxes) -> torch.Tensor:
    """A point's confidence is taught to be the IoU of its box, so that the best boxes come first."""
    device = outputs.points.device
    true_corners = torch.from_numpy(truth.xyxy).float().to(device)
    points, objects = _assign(outputs, true_corners)
    corners, wanted_corners = outputs.corners[points], true_corners[objects]
    box_loss = generalized_box_iou_loss(corners, wanted_corners, reduction="sum")

    wanted = torch.zeros_like(outputs.class_logits)
    true_classes = torch.from_numpy(truth.classes).to(device)[objects]
    wanted[points, true_classes] = box_iou(corners.detach(), true_corners)[torch.arange(len(points)), objects]
    # Easy points count for little, or the background would drown the objects.
    focus = (outputs.class_logits.sigmoid() - wanted) ** 2
    surprise = functional.binary_cross_entropy_with_logits(outputs.class_logits, wanted, reduction="none")
    return torch.div((focus * surprise).sum() + box_loss, _POINTS_PER_OBJECT)


def _assign(outputs: Outputs, true_corners: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The points that answer for an object, which are those nearest its centre, and the object of each."""
    if not len(true_corners):
        nothing = torch.zeros(0, dtype=torch.long, device=true_corners.device)
        return nothing, nothing
    centres = (true_corners[:, :2] + true_corners[:, 2:]) / 2
    half_sizes = ((true_corners[:, 2:] - true_corners[:, :2]) / 2).clamp(min=1e-6)
    offsets = (outputs.points[:, None] - centres) / half_sizes
    distances = offsets.norm(dim=2)
    nearest = distances.topk(_POINTS_PER_OBJECT, dim=0, largest=False).values
    is_inside = offsets.abs().amax(dim=2) < 1
    is_near = (distances <= nearest[-1]) | (distances < 0.5)
    is_eligible = (is_near & is_inside) | (distances == nearest[0])
    least_distances, objects = distances.where(is_eligible, torch.inf).min(dim=1)
    points = least_distances.isfinite().nonzero()[:, 0]
    return points, objects[points]


def detect(head: Head, patches: torch.Tensor, conf: float) -> Boxes:
    """Most confident first."""
    with torch.inference_mode():
        _, corners, class_logits = head(patches.float())
    scores, classes = class_logits.sigmoid().max(dim=1)
    best = scores.argsort(descending=True, stable=True)[:_MOST_CANDIDATES]
    best = best[scores[best] >= conf]
    corners, scores, classes = corners[best], scores[best], classes[best]
    kept = batched_nms(corners, scores, classes, _SUPPRESSION_IOU)[:_MOST_BOXES]
    # Neighbouring points err apart, so the mean of their boxes is better than any one.
    votes = (box_iou(corners[kept], corners) > _SUPPRESSION_IOU) * scores**2
    means = votes @ corners / votes.sum(dim=1, keepdim=True)
    boxes = Boxes(
        means.double().cpu().numpy(), classes[kept].cpu().numpy(), scores[kept].double().cpu().numpy().round(5)
    )
    boxes = boxes.clipped()
    return boxes[boxes.has_area()]
