"""Synscapes: meta/N.json for img/rgb/N.png."""

from pathlib import Path

from boxvet.formats.dataset import ABSENT, HIDDEN, MOST_OCCLUSION, Annotations, Finding, number
from boxvet.formats.documents import load_json, mentions, noting_problem
from boxvet.formats.readers.cityscapes import CLASS_OF_ID
from boxvet.formats.tree import Tree


def find(tree: Tree) -> list[Path]:
    files = [file for file in tree.files(".json") if file.parent.name == "meta"]
    return files if files and mentions(files[0], b'"bbox2d"') else []


def read(tree: Tree, files: list[Path]) -> Annotations:
    annotations = Annotations("Synscapes", in_pixels=False)
    class_ids = {label_id: annotations.class_id(name) for label_id, name in CLASS_OF_ID.items()}
    for file in files:
        with noting_problem(annotations.problems, tree.source(file)):
            instances = load_json(file)["instance"]
            folder = "rgb" if (file.parents[1] / "img" / "rgb").is_dir() else "rgb-2k"
            picture = f"img/{folder}/{file.stem}.png"
            # A search by name would find the label maps in img/class and img/instance in place of an absent picture.
            if not tree.images_root and not (file.parents[1] / picture).exists():
                annotations.findings.append(Finding(ABSENT, picture))
                continue
            entry = tree.add_entry(annotations, picture, "train", hints="", origin="meta")
            for instance, box in instances["bbox2d"].items():
                class_id = class_ids.get(int(number(instances["class"][instance])))
                if class_id is None:
                    continue
                if number(instances["occluded"][instance]) > MOST_OCCLUSION:
                    annotations.findings.append(Finding(HIDDEN, entry.source))
                    continue
                left, top, right, bottom = (number(box[key]) for key in ("xmin", "ymin", "xmax", "ymax"))
                entry.rows.append((class_id, left, top, right, bottom))
    return annotations
