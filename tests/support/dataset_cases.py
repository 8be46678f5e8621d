"""Ordinary but awkward datasets. Each case_NAME(folder) fills an empty folder and returns the right outcome."""

import json
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

W, H = 96, 64
ROW = "0 0.25 0.375 0.25 0.25\n"
BOX = (0.25, 0.375, 0.25, 0.25)


def picture(path, size=(W, H), seed=None, **save):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    seed = zlib.crc32("/".join(path.parts[-3:]).encode()) if seed is None else seed
    cells = np.random.default_rng(seed).integers(0, 256, (4, 6, 3), dtype=np.uint8)
    Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC).save(path, **save)


def put(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, (str, bytes)):
        content = json.dumps(content)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def yolo(images, labels, n=10, row=ROW, stem="a{}", suffix=".jpg"):
    for i in range(n):
        picture(images / (stem.format(i) + suffix))
        put(labels / (stem.format(i) + ".txt"), row)


def voc(filename, name="cat", box=(13, 17, 36, 32), size=(W, H), more=""):
    corners = "".join(f"<{k}>{v}</{k}>" for k, v in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
    return (
        f"<annotation><filename>{filename}</filename>"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
        f"<object><name>{name}</name><bndbox>{corners}</bndbox></object>{more}</annotation>"
    )


def coco(names, categories=((1, "cat"),), bbox=(12, 16, 24, 16)):
    return {
        "images": [{"id": i, "file_name": n, "width": W, "height": H} for i, n in enumerate(names)],
        "annotations": [
            {"id": i, "image_id": i, "category_id": categories[-1][0], "bbox": list(bbox)} for i in range(len(names))
        ],
        "categories": [{"id": i, "name": n} for i, n in categories],
    }


def region(name="cat", id="r", size=(W, H), **value):
    value = {"x": 12.5, "y": 25, "width": 25, "height": 25, "rotation": 0, "rectanglelabels": [name]} | value
    return {
        "id": id,
        "from_name": "label",
        "to_name": "image",
        "type": "rectanglelabels",
        "original_width": size[0],
        "original_height": size[1],
        "value": value,
    }


def task(i, url, *results):
    return {
        "id": i,
        "data": {"image": url},
        "annotations": [
            {"id": 10 * i + k, "result": r, "updated_at": f"2026-01-0{k + 1}T00:00:00Z"} for k, r in enumerate(results)
        ],
    }


def photos(folder, n=10):
    for i in range(n):
        picture(folder / f"a{i}.jpg")
    return [f"a{i}.jpg" for i in range(n)]


def right(*args, images=10, boxes=10, classes=("cat",), splits=None):
    """The arguments of `init`, and the totals over all splits. Every box must be BOX."""
    return {"args": args, "images": images, "boxes": boxes, "classes": list(classes), "splits": splits}


def case_label_studio_yolo_export_with_own_photos(folder):
    """Label Studio's YOLO export has no images, and its names bear an upload prefix."""
    for i, name in enumerate(photos(folder / "photos")):
        put(folder / f"export/labels/0a1b2c3{i}-{name[:-4]}.txt", ROW)
    put(folder / "export/classes.txt", "cat\n")
    return right(folder / "export", "--images", folder / "photos")


def case_label_studio_coco_export_with_own_photos(folder):
    """The same prefix, in the COCO export."""
    names = [f"../media/upload/2/0a1b2c3{i}-{name}" for i, name in enumerate(photos(folder / "photos"))]
    put(folder / "export/result.json", coco(names))
    return right(folder / "export", "--images", folder / "photos")


def case_label_studio_upload_names_with_spaces(folder):
    """An upload's spaces become underscores and its brackets go."""
    tasks = []
    for i in range(10):
        picture(folder / "photos" / (f"cat ({i}).jpg" if i < 4 else f"cat_{i}.jpg"))
        tasks.append(task(i, f"/data/upload/1/0a1b2c3d-cat_{i}.jpg", [region()]))
    put(folder / "export.json", tasks)
    return right(folder)


def case_yolo_images_option_with_one_image_absent(folder):
    """The absent image is left out."""
    yolo(folder / "photos", folder / "export/labels")
    put(folder / "export/labels/deleted.txt", ROW)
    put(folder / "export/classes.txt", "cat\n")
    return right(folder / "export", "--images", folder / "photos")


def case_yolo_without_class_names(folder):
    """Plain images/ and labels/, with no file of names."""
    yolo(folder / "images", folder / "labels")
    return right(folder, classes=["class_0"])


def case_yolo_names_in_labels_txt(folder):
    """The class list is labels.txt, as makesense.ai has it."""
    yolo(folder / "images", folder / "labels")
    put(folder / "labels/labels.txt", "cat\n")
    return right(folder)


def case_yolo_equal_class_lists_differ_in_last_newline(folder):
    """Each split has its own copy of the list."""
    for split, names in (("train", "cat\ndog\n"), ("val", "cat\ndog")):
        yolo(folder / "images" / split, folder / "labels" / split, 6)
        put(folder / "labels" / split / "classes.txt", names)
    return right(folder, images=12, boxes=12, classes=["cat", "dog"])


def case_yolo_labels_in_annotations_folder(folder):
    """The labels lie where Ultralytics would not look."""
    yolo(folder / "images", folder / "annotations")
    put(folder / "classes.txt", "cat\n")
    return right(folder)


def case_coco_predictions_beside_ground_truth(folder):
    """A detector's scored boxes must not replace the truth."""
    names = photos(folder / "images")
    put(folder / "ground_truth.json", coco(names))
    predicted = coco(names, bbox=(50, 30, 30, 20))
    for annotation in predicted["annotations"]:
        annotation["score"] = 0.4
    put(folder / "detections.json", predicted)
    return right(folder)


def case_images_enlarged_after_labelling(folder):
    """The boxes are in pixels of images half the size."""
    for name in photos(folder / "images"):
        put(folder / f"annotations/{name[:-4]}.xml", voc(name, size=(W // 2, H // 2), box=(7, 9, 18, 16)))
    return right(folder)


def case_yolo_split_lists_ignored(folder):
    """train.txt, val.txt and test.txt lie beside classes.txt."""
    yolo(folder / "images", folder / "labels", 20)
    put(folder / "classes.txt", "cat\n")
    for split, part in (("train", range(8)), ("val", range(8, 14)), ("test", range(14, 20))):
        put(folder / f"{split}.txt", "".join(f"images/a{i}.jpg\n" for i in part))
    return right(folder, images=20, boxes=20, splits=(8, 6, 6))


def case_voc_paddle_split_lists(folder):
    """PaddleX lists each image with its annotation file."""
    names = photos(folder / "JPEGImages", 20)
    for name in names:
        put(folder / f"Annotations/{name[:-4]}.xml", voc(name))
    for split, part in (("train", names[:8]), ("val", names[8:14]), ("test", names[14:])):
        put(folder / f"{split}_list.txt", "".join(f"JPEGImages/{n} Annotations/{n[:-4]}.xml\n" for n in part))
    return right(folder, images=20, boxes=20, splits=(8, 6, 6))


def case_roboflow_valid_folder_is_val(folder):
    """data.yaml says valid/ and the folder is val/."""
    yolo(folder / "train/images", folder / "train/labels")
    yolo(folder / "val/images", folder / "val/labels", 5)
    put(folder / "data.yaml", "train: ../train/images\nval: ../valid/images\nnames: [cat]\n")
    return right(folder, images=15, boxes=15)


def case_class_folder_named_mask(folder):
    """The photos in mask/ are no label maps."""
    for name in ("mask", "no_mask"):
        for i in range(6):
            picture(folder / name / f"{name}{i}.jpg")
            put(folder / name / f"{name}{i}.xml", voc(f"{name}{i}.jpg", name))
    return right(folder, images=12, boxes=12, classes=["mask", "no_mask"])


def case_label_studio_one_box_without_class(folder):
    """The label of one box was deselected."""
    tasks = [task(i, f"/u/{name}", [region()]) for i, name in enumerate(photos(folder / "images"))]
    tasks[0]["annotations"][0]["result"].append(region(id="q", x=60, rectanglelabels=[]))
    put(folder / "export.json", tasks)
    return right(folder)


def case_web_image_suffixes(folder):
    """Browsers save pictures as .jfif and .avif."""
    yolo(folder / "images", folder / "labels")
    for suffix, kind in ((".jfif", "JPEG"), (".avif", "AVIF")):
        picture(folder / f"images/{kind}{suffix}", format=kind)
        put(folder / f"labels/{kind}.txt", ROW)
    put(folder / "classes.txt", "cat\n")
    return right(folder, images=12, boxes=12)


def case_voc_declared_gb2312(folder):
    """The XML is valid, in an encoding that Expat lacks."""
    for name in photos(folder):
        put(
            folder / f"{name[:-4]}.xml", ('<?xml version="1.0" encoding="gb2312"?>' + voc(name, "\u732b")).encode("gbk")
        )
    return right(folder, classes=["\u732b"])


def case_coco_nan_in_unused_field(folder):
    """Python's json module writes NaN."""
    content = coco(photos(folder / "images"))
    content["annotations"][0]["area"] = float("nan")
    put(folder / "labels.json", content)
    return right(folder)


def case_coco_keypoints_only(folder):
    """person_keypoints_*.json has boxes, and nothing else is there."""
    put(folder / "annotations/person_keypoints_default.json", coco(photos(folder / "images")))
    return right(folder)


def case_format_labelme(folder):
    """labelme gives two corners, in any order, and X-AnyLabeling four."""
    for i, name in enumerate(photos(folder)):
        points = [[36, 32], [12, 16]] if i % 2 else [[12, 16], [36, 16], [36, 32], [12, 32]]
        shapes = [{"label": "cat", "points": points, "shape_type": "rectangle"}]
        put(folder / f"{name[:-4]}.json", {"shapes": shapes, "imagePath": name, "imageWidth": W, "imageHeight": H})
    return right(folder)


def case_format_csv(folder):
    """One row for each box, as TensorFlow tutorials and Roboflow write."""
    rows = "".join(f"{name},{W},{H},cat,12,16,36,32\n" for name in photos(folder / "train"))
    put(folder / "train/_annotations.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\n" + rows)
    return right(folder)


def case_format_kitti(folder):
    """KITTI's own folders."""
    for name in photos(folder / "training/image_2"):
        put(folder / f"training/label_2/{name[:-4]}.txt", "cat 0.00 0 0.00 12.00 16.00 36.00 32.00 0 0 0 0 0 0 0\n")
    return right(folder)


def case_format_imagefolder(folder):
    """There are no class names, and boxes are left, top, width, height."""
    objects = {"bbox": [[12, 16, 24, 16]], "categories": [0]}
    lines = [json.dumps({"file_name": name, "objects": objects}) + "\n" for name in photos(folder / "train")]
    put(folder / "train/metadata.jsonl", "".join(lines))
    return right(folder, classes=["class_0"])
