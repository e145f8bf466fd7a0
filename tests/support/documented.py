"""The files that the manual's commands take for granted. The demo model stands in for YOLOv5s."""

import shutil
from pathlib import Path

import yaml

import trteval
from tests.support import layouts
from tests.support.datasets import write
from trteval.data.coco.annotations import write_coco
from trteval.data.load import load_dataset
from trteval.synthetic import MODEL_PATH
from trteval.synthetic.dataset import write_dataset

PICTURES = 6


def prepare_project(script, limits):
    """What is slow to make is made only if a command reads it."""
    read = " ".join(word for one in script for n, word in enumerate(one) if one[n - 1] != "--out")
    for name in ("yolov5s.onnx", "yolov5n.onnx", "yolo26n.onnx"):
        shutil.copy(MODEL_PATH, name)
    if "export.onnx" in read:
        trteval.quantize(MODEL_PATH, precision="fp16", out="export.onnx")
    write("limits.yaml", limits.replace("person:", "disc:").replace("car:", "square:"))
    for number, split in enumerate(("train", "tune", "val")):
        truth = write_dataset(Path("images", split), PICTURES, first=number * PICTURES)
        dataset = load_dataset(truth)
        truth.unlink()
        for sample in dataset.samples:
            columns = (sample.labels.class_id, sample.labels.xywh, sample.size)
            write(f"labels/{split}/{sample.path.stem}.txt", layouts.yolo_text(*columns))
            if split == "val":
                text = layouts.yolo_text(*columns, [0.9] * len(sample.labels))
                write(f"detect/labels/{sample.path.stem}.txt", text)
    write("data.yaml", f"train: images/train\nval: images/val\nnames: {dataset.names}")
    write("tune.yaml", f"val: images/tune\nnames: {dataset.names}")
    write("classes.txt", "\n".join(dataset.names))
    layouts.voc(dataset, "VOC2007")
    shutil.copytree("images/val", "val2017")
    write_coco(dataset, Path("instances_val2017.json"))
    labels = [
        (s.path.stem, *row)
        for s in dataset.samples
        for row in zip(s.labels.class_id, s.labels.xywh, strict=True)
    ]
    write(
        "predictions.json",
        [
            {"image_id": i, "category_id": int(c), "bbox": list(b), "score": 0.005}
            for i, c, b in labels
        ],
    )

    if "trteval.yaml" in read:
        prepare_team()
    if "released" in read:
        trteval.accept(MODEL_PATH, "team.yaml", max_drop=5, frames=2, warmup=0, out="last")
        shutil.copytree("last/fp16/model", "released")
    write("times.json", [{"computeMs": 5.0}])
    if "yolov5s.engine" in read or "runs/" in read:
        trteval.build("yolov5s.onnx", precision="fp16", out="yolov5s.engine")
    if "runs/" in read:
        for model in ("yolov5s.onnx", "yolov5s.engine"):
            trteval.evaluate(model, "data.yaml", plots=False)
    if "runs/detect" in read:
        shutil.copytree("detect", "runs/detect/exp")
    if "yolov5s.cache" in read:
        trteval.build("yolov5s.onnx", precision="int8", calib="images/tune", calibrator="minmax")
        shutil.copy(next(Path("calib").glob("*.cache")), "yolov5s.cache")


def prepare_team(pictures=PICTURES):
    """Write the walk-through's files. Gives its settings, with the demo model's classes."""
    page = (Path(__file__).parents[2] / "docs" / "a-teams-test.md").read_text("utf-8")
    shutil.copy(MODEL_PATH, "yolov5n.onnx")
    for number, part in enumerate(("day", "night")):
        truth = write_dataset(Path("images/team", part), pictures, first=100 + number * pictures)
        dataset = load_dataset(truth)
        truth.unlink()
        for sample in dataset.samples:
            columns = (sample.labels.class_id, sample.labels.xywh, sample.size)
            write(f"labels/team/{part}/{sample.path.stem}.txt", layouts.yolo_text(*columns))
    write("team.yaml", f"val: images/team\nnames: {dataset.names}")
    text = page.split("```yaml")[1].split("```")[0].replace("{person:", f"{{{dataset.names[0]}:")
    settings = yaml.safe_load(text) | {"data": "team.yaml", "classes": dataset.names[:3]}
    settings |= {"frames": 2, "warmup": 0, "max_det": 20, "resamples": 200}
    write("trteval.yaml", yaml.safe_dump(settings))
    return settings
