"""`boxvet prelabel`, the whole command, against stock `predict` plus a bulk import."""

import shutil
import statistics

import numpy as np
from audit_cases import prepare
from common import HERE, parser, timed

import boxvet
from boxvet.labeling.proposals.teacher import current_teacher, validate
from boxvet.labeling.studio.label_config import label_config
from boxvet.pipeline.datasets.generators.paste import CutAndPaste


def main():
    options = parser(__doc__)
    options.add_argument("--images", type=int, default=3000)
    options.add_argument("--repeats", type=int, default=1)
    options.add_argument("--skip-stock", action="store_true", help="time boxvet alone")
    arguments = options.parse_args()
    work = arguments.work
    base = prepare_teacher(arguments.data, work)
    images = prepare_images(base, work / f"generated-{arguments.images}", arguments.images)
    teacher = current_teacher(base)
    (work / "config.xml").write_text(label_config(base.classes, 256, 256))
    shutil.copy(teacher.weights, work / "teacher.pt")
    if not arguments.skip_stock:
        timed([HERE / "stock.py", "export", "teacher.pt"], work)

    timings = {}
    for _ in range(arguments.repeats):
        # A fresh copy, so that no image is in the store already.
        shutil.rmtree(work / "fresh", ignore_errors=True)
        workspace = boxvet.Workspace(shutil.copytree(base.root, work / "fresh"))
        commands = {"boxvet": ["-m", "boxvet", "-w", workspace.root, "prelabel", images, "--pool", "bench"]}
        if not arguments.skip_stock:
            for name, weights in {"stock": "teacher.pt", "stock OpenVINO": "teacher_openvino_model"}.items():
                commands[name] = [HERE / "stock.py", "prelabel", weights, images, "config.xml"]
        # To a second workspace, this one's server is an existing server, to which it must upload the pictures.
        shutil.rmtree(work / "guest", ignore_errors=True)
        guest = shutil.copytree(base.root, work / "guest")
        commands["boxvet, uploading"] = ["-m", "boxvet", "-w", guest, "prelabel", images, "--pool", "uploaded"]
        try:
            access = boxvet.studio_up(workspace)
            for name, command in commands.items():
                timing = timed(command, work, LABEL_STUDIO_URL=access.url, LABEL_STUDIO_API_KEY=access.token)
                timings.setdefault(name, []).append(timing)
        finally:
            boxvet.studio_down(workspace)
            workspace.close()

    ours = statistics.median(timing.seconds for timing in timings["boxvet"])
    for name, runs in timings.items():
        seconds = [timing.seconds for timing in runs]
        print(
            f"{name}: {statistics.median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f}), "
            f"{statistics.median(seconds) / ours:.2f}x boxvet's, peak {max(t.peak_megabytes for t in runs):.0f} MB"
        )
    for precision in ("auto", "fp32"):
        base.config = base.config.overridden(precision=precision)
        print(f"validation mAP, precision {precision}: {validate(base, teacher)[0].map:.5f}")


def prepare_teacher(data, work):
    """A workspace with the effort benchmark's teacher of signs, which predicts at the default size."""
    if not (work / "signs").exists():
        case, _ = prepare("signs", data, work / "audit")
        with boxvet.Workspace(shutil.copytree(case / "workspace", work / "signs")) as workspace:
            boxvet.adopt_teacher(workspace, current_teacher(workspace).weights, imgsz=512)
    return boxvet.Workspace(work / "signs")


def prepare_images(workspace, folder, count):
    folder.mkdir(exist_ok=True)
    if len(list(folder.iterdir())) < count:
        generator, random = CutAndPaste(workspace), np.random.default_rng(0)
        for index in range(count):
            generator.draw(random)[0].resize((256, 256)).save(folder / f"{index:06}.png")
    return folder


if __name__ == "__main__":
    main()
