"""A tiny project with one file of each kind that trteval reads, and what each is read as."""

import json
from dataclasses import asdict
from pathlib import Path

from tests.support.datasets import coco_content, picture, write
from tests.support.layouts import voc_object, voc_xml
from tests.support.runs import read_results
from trteval.data.load import load_dataset
from trteval.data.names import read_names
from trteval.verdict.limits_file import read_limits

NAMES = ("café", "dog")
FOUND = [{"image_id": 7, "category_id": 10, "bbox": [0.5, 0, 20, 20.5], "score": 0.75}]


def _dataset(path):
    dataset = load_dataset(Path(path))
    return dataset.labels_sha256(), dataset.repairs


def _predictions(path):
    results = read_results(path, "coco/truth.json")
    return [one.tolist() for one in (results.image, results.class_id, results.xywh, results.score)]


def _indented(content):
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


FILES = {  # the path, its text, and how it is read
    "yolo/data.yaml": (
        "path: .\nval: images/val\nnc: 2\nnames:\n  0: café\n  1: dog\n",
        lambda: _dataset("yolo"),
    ),
    "yolo/labels/val/a.txt": (
        "0 0.25 0.25 0.125 0.25\n1 0.75 0.5 0.25 0.5\n",
        lambda: _dataset("yolo"),
    ),
    "yolo/list.txt": ("./images/val/a.png\n", lambda: _dataset("yolo/listed.yaml")),
    "coco/truth.json": (_indented(coco_content(NAMES)), lambda: _dataset("coco")),
    "voc/Annotations/a.xml": (
        voc_xml(voc_object("café", [1, 1, 20.5, 21], "<difficult>0</difficult>")),
        lambda: _dataset("voc"),
    ),
    "voc/ImageSets/Main/val.txt": ("a\n", lambda: _dataset("voc")),
    "classes.txt": ("café\ndog\n", lambda: read_names(Path("classes.txt"))),
    "found.json": (_indented(FOUND), lambda: _predictions("found.json")),
    "found/a.txt": ("0 0.25 0.25 0.125 0.25 0.75\n", lambda: _predictions("found")),
    "limits.yaml": (
        "version: 1\nmax_drop: 0.5\nmax_class_drop:\n  café: 2.5\n",
        lambda: asdict(read_limits(Path("limits.yaml"))),
    ),
}


def write_project():
    for folder in ("yolo/images/val", "coco", "voc/JPEGImages"):
        picture(f"{folder}/a.png")
    write("yolo/listed.yaml", "val: list.txt\nnames: [a, b]")
    for path, (text, _) in FILES.items():
        write(path, text)
