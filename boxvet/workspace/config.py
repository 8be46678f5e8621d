"""`boxvet.toml`: every setting, its default, and the comment that a new workspace gets for it."""

import json
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from boxvet.errors import BoxvetError, refuse_all
from boxvet.workspace.old_defaults import with_new_defaults

type ImageSize = Annotated[int, Field(ge=64, le=4096, multiple_of=32)]
type Seed = Annotated[int, Field(ge=0, lt=2**31)]
type Ratio = Annotated[float, Field(gt=0, le=100)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    def overridden(self, **options: Any) -> Self:
        """These settings with the options that are not None in their place."""
        given = {name: value for name, value in options.items() if value is not None}
        try:
            return self.model_validate(self.model_dump() | given)
        except ValidationError as error:
            raise refuse_all("These options are not valid:", _problems(error)) from error


class Recipe(Section):
    model: str = Field(default="yolo11n", pattern=r"^(yolo|rtdetr)[\w-]+$")
    """The Ultralytics architecture."""
    epochs: int = Field(default=600, ge=1)
    """The most epochs to train."""
    patience: int = Field(default=50, ge=1)
    """Stop after this many epochs with no better validation mAP."""
    imgsz: ImageSize = 512
    """The longer side that images are scaled to; a multiple of 32."""
    batch: int = Field(default=32, ge=2)
    """Images in a batch."""
    nbs: int = Field(default=64, ge=1)
    """Images between two steps of the optimiser, which is AdamW."""
    lr0: float = Field(default=0.001, gt=0, le=1)
    """The first learning rate of the cosine schedule."""
    momentum: float = Field(default=0.67, gt=0, lt=1)
    """AdamW's first beta."""
    weight_decay: float = Field(default=0.001, ge=0, le=1)
    """Weight decay."""

    def hyperparameters(self) -> dict[str, Any]:
        return self.model_dump(include=set(Recipe.model_fields) - {"model"})


class TeacherSettings(Recipe):
    """`boxvet teacher`. The keys that also stand in [train] are explained there."""

    epochs: int = Field(default=100, ge=1)
    patience: int = Field(default=30, ge=1)
    batch: int = Field(default=16, ge=2)
    nbs: int = Field(default=16, ge=1)
    lr0: float = Field(default=0.002, gt=0, le=1)
    momentum: float = Field(default=0.9, gt=0, lt=1)
    weight_decay: float = Field(default=0.0005, ge=0, le=1)
    init: str = "pretrained"
    """What to start from: "pretrained" (on COCO), "scratch" or a checkpoint's path."""
    refit_epochs: int = Field(default=30, ge=1)
    """The most epochs of `teacher --refit`."""


class PrelabelSettings(Section):
    """`boxvet prelabel`."""

    conf: Annotated[float, Field(gt=0, lt=1)] | None = Field(default=None, examples=[0.25])
    """The least confidence of a proposed box. Unset, it is chosen for each class so that correcting costs least."""
    imgsz: ImageSize | None = Field(default=None, examples=[512])
    """The size to predict at. Unset, it is the teacher's own."""


class ImproveSettings(Section):
    """`boxvet improve`, which also runs behind `pull-reviewed --watch`."""

    in_background: bool = True
    """Improve the boxes under --watch and --when-audited."""
    tries: tuple[Literal["size", "second opinion", "second detector", "tightening", "refit"], ...] = (
        "size",
        "second opinion",
        "second detector",
        "tightening",
        "refit",
    )
    """What to try. Each is used only where held-out images show that it saves time."""
    encoder: str = Field(default="facebook/dinov2-small", min_length=1)
    """For the second opinion and the second detector: a DINOv2 model on the Hugging Face hub, or a folder."""
    segmenter: str = Field(default="facebook/sam2.1-hiera-tiny", min_length=1)
    """For tightening: a SAM 2 model on the hub, or a folder."""
    refit_images: int = Field(default=3000, ge=32)
    """The length of a refit, in images shown to the network. On a GPU, ten times as many are quick."""


class ReviewSettings(Section):
    """How answers become labels."""

    keep_empty: bool = False
    """Keep images that a person found empty, as background."""
    agreement_iou: float = Field(default=0.7, gt=0, le=1)
    """Two answers agree if their boxes pair up by class with at least this IoU."""
    poll_seconds: float = Field(default=10, ge=0.1, le=86400)
    """The pause between pulls under --watch and --when-audited."""
    instructions: str = Field(default="", max_length=2000)
    """Your own rules for annotators, which the editor shows beside each picture."""


class PolicySettings(Section):
    """Which images people review. The options of `prelabel` override these for a pool, and are remembered."""

    max_error: float = Field(default=0.0, ge=0, le=0.5)
    """Stop once at most this share of the pool is shown to be wrong. With 0, people see every image."""
    confidence: float = Field(default=0.95, ge=0.5, lt=1)
    """How sure that must be."""
    wrong_iou: float = Field(default=0.75, ge=0.35, le=1)
    """A box is wrong below this IoU with the reviewer's. Small objects may slip by 2 px."""
    only_needed: bool = False
    """Review only the images that the ratios under [mix] will use."""
    checks: float = Field(default=0.0, ge=0, le=0.5)
    """Check tasks with a planted fault, for each image."""
    double: float = Field(default=0.0, ge=0, le=1)
    """The share of images that two people review."""


class StudioSettings(Section):
    """The embedded Label Studio. Changes take effect after `boxvet studio down`."""

    host: str = Field(default="127.0.0.1", pattern=r"^[\w.-]+$")
    """The address to listen on. "0.0.0.0" lets other machines in, over plain HTTP."""
    port: Annotated[int, Field(ge=1, le=65535)] | None = Field(default=None, examples=[8080])
    """Unset, a free port is chosen and kept while it stays free."""
    public_url: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = Field(
        default=None, examples=["http://my-machine:8080"]
    )
    """The address that colleagues type, for links."""


class MixSettings(Section):
    """`boxvet mix` and `boxvet train`."""

    ratios: tuple[Ratio, ...] = Field(default=(0.1, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5), min_length=1)
    """Synthetic images for each real training image."""
    seed: Seed = 0
    """Seeds the shuffle of each pool; a mix takes a prefix of it."""


class ScoreSettings(Section):
    """`boxvet score`."""

    encoders: tuple[Literal["inception", "dinov2"], ...] = Field(default=("inception", "dinov2"), min_length=1)
    """The feature spaces to compare in."""
    dinov2: str = Field(default="facebook/dinov2-large", min_length=1)
    """A name on the Hugging Face hub or a folder. "facebook/dinov2-small" is ten times as fast."""
    inception: str | None = Field(default=None, examples=["weights-inception-2015-12-05-6726825d.pth"])
    """Your copy of the FID Inception weights. Unset, they are downloaded."""
    size: Annotated[int, Field(ge=2, le=10_000)] | None = Field(default=None, examples=[200])
    """Images in a sample. Unset, it is a tenth of the real training split."""
    trials: int = Field(default=10, ge=1, le=1000)
    """Samples of each set."""
    seed: Seed = 0
    """Seeds the samples."""


class TrainSettings(Recipe):
    """`boxvet train`."""

    inits: tuple[str, ...] = Field(default=("scratch", "pretrained"), min_length=1)
    """Each mix is trained from each of these: "scratch", "pretrained" or a checkpoint's path."""
    seeds: tuple[Seed, ...] = Field(default=(0,), min_length=1)
    """Each mix is trained once for each seed."""
    control: bool = True
    """Also train on repeated real images at each ratio. Help is claimed only against them."""
    jobs: Annotated[int, Field(ge=1, le=256)] | None = Field(default=None, examples=[2])
    """Runs at once on each GPU, or on the CPU. Unset, as many as fit."""


class DesignSettings(Section):
    """`boxvet train --design savings` and `--design strategies`."""

    repeats: int = Field(default=5, ge=1, le=100)
    """How many seeds, counted from 0."""
    real_shares: tuple[Annotated[float, Field(ge=0, le=1)], ...] = Field(default=(0, 0.05, 0.1, 0.2, 0.5), min_length=1)
    """For savings: real images as a share of the total. Real images alone are always trained too."""
    sizes: int = Field(default=10, ge=1, le=100)
    """For savings: the most totals for each share."""
    size_step: float = Field(default=1.5, ge=1.05, le=10)
    """For savings: the factor between two totals."""
    upstream_real_images: dict[str, Annotated[int, Field(ge=0)]] = Field(default={})
    """For savings: how many real training images each pool's generator or adopted teacher learnt from: {gan = 500}."""


class Config(Section):
    device: str = Field(default="auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    """One of auto, cpu, mps, cuda and cuda:N."""
    precision: Literal["auto", "fp32"] = "auto"
    """With "auto", networks run in bf16 where the hardware has it; "fp32" turns that off."""
    teacher: TeacherSettings = TeacherSettings()
    prelabel: PrelabelSettings = PrelabelSettings()
    improve: ImproveSettings = ImproveSettings()
    review: ReviewSettings = ReviewSettings()
    policy: PolicySettings = PolicySettings()
    studio: StudioSettings = StudioSettings()
    mix: MixSettings = MixSettings()
    score: ScoreSettings = ScoreSettings()
    train: TrainSettings = TrainSettings()
    designs: DesignSettings = DesignSettings()


def read_config(path: Path) -> Config:
    try:
        return Config.model_validate(tomllib.loads(with_new_defaults(path)))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise BoxvetError(f"{path} is not valid UTF-8 TOML: {error}") from error
    except ValidationError as error:
        raise refuse_all(f"Correct these settings in {path}:", _problems(error)) from error


def _problems(error: ValidationError) -> list[str]:
    problems = []
    for problem in error.errors():
        setting = ".".join(map(str, problem["loc"]))
        cause = "there is no such setting" if problem["type"] == "extra_forbidden" else problem["msg"]
        problems.append(f"{setting} = {problem['input']!r}: {cause}")
    return problems


def render_config(section: Section) -> str:
    """The TOML text of these settings, with their comments."""
    lines = []
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, Section):
            lines += ["", f"# {value.__doc__}", f"[{name}]", render_config(value).rstrip()]
            continue
        if field.description:
            lines.append(f"# {field.description}")
        if value is None and field.examples:
            lines.append(f"# {name} = {json.dumps(field.examples[0])}")
        else:
            lines.append(f"{name} = {json.dumps(value, ensure_ascii=False)}")
    return "\n".join(lines) + "\n"
