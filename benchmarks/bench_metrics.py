"""The metrics from cached embeddings, against dgm-eval, torch-fidelity and prdc.

The embeddings are seeded random numbers with a decaying spectrum, as only their shape bears on the time.
"""

import contextlib
import io
import json
import os
import shutil
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from common import parser, timed
from PIL import Image

DIMENSIONS = {"inception": 2048, "dinov2": 1024}
SHARED = ["fd", "kd", "precision", "recall"]
PRDC = ["precision", "recall", "density", "coverage"]


def points(count, dimensions, seed):
    random = np.random.default_rng(seed)
    values = random.standard_normal((count, dimensions), dtype=np.float32)
    values *= np.arange(1, dimensions + 1, dtype=np.float32) ** -0.5
    values += 0.002 * seed
    return values


def ours(count, dimensions, only):
    from boxvet.metrics import compare

    sets = [points(count, dimensions, seed) for seed in range(2)]
    held_out = None if only else points(min(count, 2000), dimensions, 2)
    compare(*(points(100, 70, seed) for seed in range(3)))  # Imports are not timed on either side.
    return lambda: compare(*sets, held_out, only=only)


def dgm_eval(count, dimensions, checkout):
    """Its 13 metrics as its own command computes them, on the CPU."""
    import scipy.linalg
    import torch

    sys.path.insert(0, str(Path(checkout, "dgm_eval")))
    import metrics as theirs

    # It asks for a GPU, and for two things that today's SciPy does differently.
    torch.Tensor.cuda = lambda tensor: tensor
    ones, root, rank_test = torch.ones, scipy.linalg.sqrtm, theirs.ct.mannwhitneyu
    torch.ones = lambda *shape, device=None, **options: ones(*shape, **options)
    scipy.linalg.sqrtm = lambda matrix, disp=True: root(matrix) if disp else (root(matrix), 0)
    theirs.ct.mannwhitneyu = lambda first, second, **options: rank_test(first.ravel(), second.ravel(), **options)
    real, synthetic, held_out = (points(count, dimensions, seed).astype(float) for seed in range(3))
    halves = (real[: count // 2], real[count // 2 :], held_out[: count // 2], synthetic[: count // 2])

    def run():
        pair = (theirs.compute_FD_infinity, theirs.compute_mmd, theirs.compute_authpct, theirs.sw_approx)
        for metric in (*pair, partial(theirs.compute_prdc, nearest_k=5)):
            metric(real, synthetic)
        for metric in (theirs.compute_CTscore, theirs.compute_CTscore_mem):
            metric(real, held_out, synthetic)
        theirs.compute_fls_overfit(*halves)
        return {"fd": theirs.compute_FD_with_reps(real, synthetic), "fls": theirs.compute_fls(*halves)}

    return run


def fidelity(count, dimensions, _):
    import torch
    from torch_fidelity import metric_fid, metric_kid, metric_prc

    synthetic, real = (torch.from_numpy(points(count, dimensions, seed)) for seed in (1, 0))

    def run():
        statistics = map(metric_fid.fid_features_to_statistics, (synthetic, real))
        (fd,) = metric_fid.fid_statistics_to_metric(*statistics, False).values()
        # One subset is the whole set if that is small, and more would only repeat it.
        subsets = {"kid_subset_size": min(count, 1000), "kid_subsets": 100 if count > 1000 else 1}
        kd, _ = metric_kid.kid_features_to_metric(synthetic, real, verbose=False, **subsets).values()
        options = {"prc_neighborhood": 5, "save_cpu_ram": count > 20_000, "verbose": False}
        return {"fd": fd, "kd": kd} | metric_prc.prc_features_to_metric(synthetic, real, **options)

    return run


def prdc(count, dimensions, _):
    from prdc import compute_prdc

    return partial(compute_prdc, *(points(count, dimensions, seed) for seed in range(2)), nearest_k=5)


def measure(work, contender, *arguments):
    """In a process of its own: the seconds, the peak memory and the scores."""
    timing = timed([__file__, "measure", json.dumps([contender.__name__, *arguments])], work)
    seconds, scores = json.loads(timing.output.splitlines()[-1])
    return seconds, timing.peak_megabytes, scores


def race(work, title, count, dimensions, contender, only, argument=None):
    own, other = measure(work, ours, count, dimensions, only), measure(work, contender, count, dimensions, argument)
    gap = max(
        abs(own[2][name] - value) / max(abs(value), 1e-9)
        for name, value in other[2].items()
        if name in own[2] and name != "kd"
    )
    print(
        f"{title}, {count} x {dimensions}: {own[0]:.3f} s and {own[1]:.0f} MB against {other[0]:.3f} s and "
        f"{other[1]:.0f} MB, {other[0] / own[0]:.1f}x; largest relative difference {gap:.1e}",
        flush=True,
    )


def grid(work):
    """The whole command, on a workspace whose cache is filled beforehand."""
    import boxvet
    from boxvet.models.encoders import find_encoder
    from boxvet.models.encoders.cache import open_cache
    from boxvet.models.encoders.embeddings import cache_file
    from boxvet.pipeline.scoring.pools import member_picture, real_pictures

    shutil.rmtree(work / "grid", ignore_errors=True)
    random = np.random.default_rng(0)

    def dataset(name, **counts):
        for split, count in counts.items():
            for kind in ("images", "labels"):
                (work / "grid" / name / kind / split).mkdir(parents=True)
            for index in range(count):
                picture = Image.fromarray(random.integers(0, 256, (32, 32, 3), dtype=np.uint8))
                picture.save(work / f"grid/{name}/images/{split}/{index}.png")
                boxes = random.uniform([0.3, 0.3, 0.05, 0.05], [0.7, 0.7, 0.5, 0.5], (1 + random.poisson(2), 4))
                np.savetxt(work / f"grid/{name}/labels/{split}/{index}.txt", boxes, "0 %.4f %.4f %.4f %.4f")
        (work / "grid" / name / "data.yaml").write_text("names: [thing]\n")
        return work / "grid" / name

    workspace = boxvet.init(dataset("real", train=1800, val=385, test=10), work / "grid/workspace")
    for number in range(6):
        boxvet.add(workspace, dataset(f"generator-{number}", train=2700), pool=f"generator-{number}")
    pictures = real_pictures(workspace, "train") + real_pictures(workspace, "val")
    for pool in workspace.pools():
        pictures += [member_picture(workspace, member) for member in workspace.ledger.members.of_pool(pool)]
    keys = [view.key for picture in pictures for view in (picture.view, *picture.crops)]
    # With every embedding cached, these files are only hashed.
    (workspace.root / "dinov2").mkdir()
    for name in ("inception", "dinov2/config.json", "dinov2/model.safetensors"):
        (workspace.root / name).write_text(name)
    (workspace.root / "boxvet.toml").write_text('[score]\ndinov2 = "dinov2"\ninception = "inception"\n')
    for kind, dimensions in DIMENSIONS.items():
        with open_cache(
            cache_file(workspace.root / "embeddings", find_encoder(kind, kind, workspace.root), "fp32")
        ) as cache:
            cache.put(zip(keys, points(len(keys), dimensions, 0), strict=True))
    timing = timed(["-m", "boxvet", "-w", workspace.root, "score"], work)
    print(f"The grid, with every metric: {timing.seconds:.1f} s, {timing.peak_megabytes:.0f} MB", flush=True)


def main():
    options = parser(__doc__)
    checkout = {"default": os.environ.get("DGM_EVAL"), "help": "a checkout of it; default: $DGM_EVAL"}
    options.add_argument("--dgm-eval", type=lambda text: str(Path(text).resolve()), **checkout)
    options.add_argument("--only", nargs="+", default=["grid", "small", "large"], choices=["grid", "small", "large"])
    arguments = options.parse_args()
    (work := arguments.work / "metrics").mkdir(parents=True, exist_ok=True)
    if "grid" in arguments.only:
        grid(work)
    if "small" in arguments.only:
        for dimensions in DIMENSIONS.values():
            if arguments.dgm_eval:
                race(work, "All 13 against dgm-eval", 180, dimensions, dgm_eval, None, arguments.dgm_eval)
            else:
                print("dgm-eval is skipped: name a checkout with --dgm-eval.")
        race(work, "torch-fidelity's", 180, 2048, fidelity, SHARED)
        race(work, "prdc's", 180, 2048, prdc, PRDC)
    if "large" in arguments.only:
        seconds, megabytes, _ = measure(work, ours, 50_000, 2048, None)
        print(f"All 13, 50000 x 2048 with 2000 held out: {seconds:.0f} s, {megabytes:.0f} MB", flush=True)
        race(work, "torch-fidelity's", 50_000, 1024, fidelity, SHARED)
        # prdc holds whole tables, which at 50,000 take over 30 GB.
        race(work, "prdc's", 20_000, 2048, prdc, PRDC)


def measure_here(contender, *arguments):
    run, times = globals()[contender](*arguments), []
    while not times or (sum(times) < 2 and len(times) < 9):
        with contextlib.redirect_stdout(io.StringIO()):
            began, scores = time.perf_counter(), run()
            times.append(time.perf_counter() - began)
    print("\n" + json.dumps([np.median(times), {name: float(value) for name, value in scores.items()}]))


if __name__ == "__main__":
    measure_here(*json.loads(sys.argv[2])) if sys.argv[1:2] == ["measure"] else main()
