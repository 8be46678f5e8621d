"""Embedding on the CPU against a plain fp32 loop, and what bf16 does to the scores of real images."""

import shutil
import sys
import time
from pathlib import Path

import numpy as np
from common import dataset, parser, timed
from PIL import Image, ImageFilter

from boxvet.metrics import METRICS, compare
from boxvet.models.encoders import View, embed, find_encoder
from boxvet.models.runtime.devices import Compute


def plain_loop(model, listing, out):
    import torch
    from torchvision import transforms
    from transformers import AutoModel

    network, paths = AutoModel.from_pretrained(model).eval(), Path(listing).read_text().splitlines()
    prepare = transforms.Compose(
        [
            transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC),
            transforms.ToTensor(),
            transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    features = []
    for start in range(0, len(paths), 16):
        with torch.inference_mode():
            images = torch.stack([prepare(Image.open(path).convert("RGB")) for path in paths[start : start + 16]])
            features.append(network(images).pooler_output)
    np.save(out, torch.cat(features).numpy())


def main():
    options = parser(__doc__)
    options.add_argument("--model", default="facebook/dinov2-large")
    options.add_argument("--images", type=int, default=50, help="in each of five sets")
    arguments = options.parse_args()
    shutil.rmtree(work := arguments.work / "embedding", ignore_errors=True)
    work.mkdir(parents=True)
    random = np.random.default_rng(0)
    folders = {"real": "traffic-signs/train", "held-out": "traffic-signs/test", "rendered": "traffic-signs-rendered"}
    sets = {
        name: list(random.choice(sorted(dataset(arguments.data, folder).rglob("*.jpg")), arguments.images, False))
        for name, folder in folders.items()
    }
    for radius in (2, 6):
        sets[f"blurred by {radius} px"] = blurred = [work / f"{radius}-{path.stem}.png" for path in sets["held-out"]]
        for path, target in zip(sets["held-out"], blurred, strict=True):
            Image.open(path).filter(ImageFilter.GaussianBlur(radius)).save(target)
    views = [View(str(path), str(path)) for paths in sets.values() for path in paths]
    encoder = find_encoder("dinov2", arguments.model, work)

    (work / "images.txt").write_text("\n".join(view.path for view in views))
    stock = timed([Path(__file__).resolve(), "plain", encoder.weights, "images.txt", "plain.npy"], work).seconds
    began = time.perf_counter()
    found, precision = embed(encoder, views, work, Compute("cpu"))
    seconds = time.perf_counter() - began
    print(f"{len(views)} images, with loading: {seconds:.1f} s in {precision} against {stock:.1f} s")
    print(f"Ratio: {stock / seconds:.2f}x")

    sides = (np.load(work / "plain.npy"), np.array([found[view.key] for view in views]))
    exact, fast = ([compare(parts[0], part) for part in parts[1:]] for parts in (np.split(s, len(sets)) for s in sides))
    for name, before, after in zip(list(sets)[1:], exact, fast, strict=True):
        print(f"{name}: FD {before['fd']:.1f} in fp32 and {after['fd']:.1f}, {after['fd'] / before['fd'] - 1:+.2%}")
    for metric in (metric for metric in METRICS if metric in exact[0] and metric not in exact[0].reasons):
        values = [np.array([scores[metric] for scores in side]) for side in (exact, fast)]
        signs = [np.sign(side[:, None] - side) for side in values]
        print(f"{metric}: {(signs[0] * signs[1] < 0).sum() // 2} pairs of sets swap places")


if __name__ == "__main__":
    plain_loop(*sys.argv[2:]) if sys.argv[1:2] == ["plain"] else main()
