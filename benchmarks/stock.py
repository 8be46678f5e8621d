"""The scripts that people write without boxvet, on stock Ultralytics and the Label Studio SDK."""

import json
import os
import sys
from pathlib import Path

# The stock OpenVINO path reports usage unless this import fails.
sys.modules["openvino_telemetry"] = None


def export(weights):
    import torch
    from ultralytics import YOLO

    # Ultralytics' exporter hands OpenVINO a traced model, and torch no longer traces. The rest of it is stock.
    torch.jit.trace = lambda model, example, **_: torch.export.export(model, (example,))
    YOLO(weights).export(format="openvino", imgsz=512)


def prelabel(weights, images, label_config):
    from label_studio_sdk import LabelStudio
    from ultralytics import YOLO

    client = LabelStudio(base_url=os.environ["LABEL_STUDIO_URL"])
    project = client.projects.create(title="stock script", label_config=Path(label_config).read_text())
    tasks = []
    for result in YOLO(weights, task="detect").predict(images, imgsz=512, stream=True, verbose=False):
        boxes = zip((100 * result.boxes.xyxyn).tolist(), result.boxes.cls.tolist(), strict=True)
        regions = [
            {
                "from_name": "label",
                "to_name": "image",
                "type": "rectanglelabels",
                "value": {"x": x, "y": y, "width": r - x, "height": b - y, "rectanglelabels": [result.names[int(c)]]},
            }
            for (x, y, r, b), c in boxes
        ]
        data = {"image": f"/data/local-files/?d={Path(result.path).name}", "why": ""}
        tasks.append({"data": data, "predictions": [{"result": regions}]})
    for start in range(0, len(tasks), 1000):
        client.projects.import_tasks(project.id, request=tasks[start : start + 1000])


def train(dataset, recipe, seed, folder):
    from ultralytics import YOLO

    same_as_boxvet = {"optimizer": "AdamW", "warmup_bias_lr": 0.0, "cos_lr": True, "plots": False}
    model = YOLO("yolo11n.yaml")
    model.train(data=f"{dataset}/data.yaml", seed=int(seed), save_dir=folder, **json.loads(recipe), **same_as_boxvet)


def grid(recipe, seeds, *datasets):
    from ultralytics import YOLO

    scores = []
    for dataset in datasets:
        for seed in range(int(seeds)):
            train(dataset, recipe, seed, folder := Path(f"stock-{len(scores)}").resolve())
            options = {"imgsz": json.loads(recipe)["imgsz"], "plots": False, "save_dir": folder / "test"}
            scores.append(YOLO(folder / "weights/best.pt").val(data=f"{dataset}/test.yaml", **options).box.map)
    print(f"\n{json.dumps(scores)}")


def score(weights, description, imgsz):
    from ultralytics import YOLO

    metrics = YOLO(weights).val(data=description, imgsz=int(imgsz), plots=False, save_dir="scored")
    print(f"\n{metrics.box.map}")


def export_answers(project):
    import httpx

    url = f"{os.environ['LABEL_STUDIO_URL']}/api/projects/{project}/export?exportType=JSON"
    headers = {"Authorization": f"Token {os.environ['LABEL_STUDIO_API_KEY']}"}
    print(len(httpx.get(url, headers=headers, timeout=600, trust_env=False).json()))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
