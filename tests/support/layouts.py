"""One dataset, written as each tool writes it. Crowd regions are left out, as most must."""

import hashlib
from pathlib import Path
from xml.sax.saxutils import escape

from tests.support.datasets import write


def voc_object(name, xyxy, more=""):
    tags = ("xmin", "ymin", "xmax", "ymax")
    box = "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(tags, xyxy, strict=True))
    return f"<object><name>{escape(name)}</name>{more}<bndbox>{box}</bndbox></object>\n"


def voc_xml(*objects, file="a.png", size=(64, 64)):
    sides = "<size><width>{}</width><height>{}</height></size>".format(*size) if size else ""
    return f"<annotation>\n<filename>{file}</filename>{sides}\n{''.join(objects)}</annotation>\n"


def yolo_text(class_id, xywh, size, *more):
    centres = [(x + w / 2, y + h / 2, w, h) for x, y, w, h in xywh.tolist()]
    rows = zip(class_id, centres, *more, strict=True)
    return "".join(
        " ".join(map(str, [c, *(v / side for v, side in zip(box, size * 2, strict=True)), *rest]))
        + "\n"
        for c, box, *rest in rows
    )


def plain_stem(sample):
    return sample.path.stem


def roboflow_stem(sample):
    return f"{sample.path.stem}_jpg.rf.{hashlib.md5(sample.file.encode()).hexdigest()}"


def _placed(dataset, folder, stem):
    """Link the images there, and give each one's new stem and labels."""
    Path(folder).mkdir(parents=True)
    for sample in dataset.samples:
        Path(folder, f"{stem(sample)}.jpg").symlink_to(sample.path.absolute())
        yield sample, stem(sample), sample.labels[~sample.labels.crowd]


def _coco(dataset, path, images, stem, names):
    content = {"info": None, "images": [], "annotations": []}
    content["categories"] = [{"id": n, "name": name} for n, name in names]
    ids = {name: n for n, name in names}
    for n, (sample, name, labels) in enumerate(_placed(dataset, images, stem)):
        content["images"].append({"id": n, "file_name": f"{name}.jpg", **sample.size._asdict()})
        for class_id, bbox in zip(labels.class_id, labels.xywh.tolist(), strict=True):
            row = {"image_id": n, "category_id": ids[dataset.names[class_id]], "bbox": bbox}
            content["annotations"].append({"id": len(content["annotations"]), **row})
    write(path, content)


def _yolo(dataset, images, texts, stem):
    for sample, name, labels in _placed(dataset, images, stem):
        write(f"{texts}/{name}.txt", yolo_text(labels.class_id, labels.xywh, sample.size))


def _voc(dataset, images, xmls, stem):
    for sample, name, labels in _placed(dataset, images, stem):
        names = [dataset.names[class_id] for class_id in labels.class_id]
        objects = map(voc_object, names, (labels.xyxy + 1).tolist())
        write(f"{xmls}/{name}.xml", voc_xml(*objects, file=f"{name}.jpg", size=sample.size))


def coco(dataset, root):
    names = [(category.id, category.name) for category in dataset.categories]
    path = f"{root}/annotations/instances_val2017.json"
    _coco(dataset, path, f"{root}/val2017", plain_stem, names)


def yolo(dataset, root):
    _yolo(dataset, f"{root}/images/val", f"{root}/labels/val", plain_stem)
    write(f"{root}/set.yaml", f"val: images/val\nnames: {dict(enumerate(dataset.names))}")


def darknet(dataset, root):
    _yolo(dataset, f"{root}/obj", f"{root}/obj", plain_stem)
    write(f"{root}/obj/classes.txt", "\n".join(dataset.names))


def voc(dataset, root):
    year = f"{root}/VOCdevkit/VOC2007"
    _voc(dataset, f"{year}/JPEGImages", f"{year}/Annotations", plain_stem)
    write(f"{year}/ImageSets/Main/val.txt", "\n".join(map(plain_stem, dataset.samples)))


def roboflow_coco(dataset, root):
    names = list(enumerate([dataset.names[0], *sorted(dataset.names)]))
    _coco(dataset, f"{root}/valid/_annotations.coco.json", f"{root}/valid", roboflow_stem, names)


def roboflow_yolo(dataset, root):
    _yolo(dataset, f"{root}/valid/images", f"{root}/valid/labels", roboflow_stem)
    splits = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
    names = f"nc: {len(dataset.names)}\nnames: {dataset.names}\n"
    write(f"{root}/data.yaml", f"{splits}\n{names}\nroboflow:\n  version: 1\n")
    write(f"{root}/README.roboflow.txt", "This dataset was exported")


def roboflow_voc(dataset, root):
    _voc(dataset, f"{root}/valid", f"{root}/valid", roboflow_stem)


def _named_boxes(dataset, labels):
    names = [dataset.names[class_id] for class_id in labels.class_id]
    return zip(names, labels.xyxy.tolist(), strict=True)


def yolo_with_extensions(dataset, root):
    darknet(dataset, root)
    for sample in dataset.samples:
        text = Path(root, "obj", f"{plain_stem(sample)}.txt")
        text.rename(text.with_suffix(".jpg.txt"))


def cvat(dataset, root):
    text = "<?xml version='1.0' encoding='utf-8'?>\n<annotations><version>1.1</version>\n"
    for sample, name, labels in _placed(dataset, f"{root}/images", plain_stem):
        text += '<image name="{}.jpg" width="{}" height="{}">'.format(name, *sample.size)
        for label, xyxy in _named_boxes(dataset, labels):
            text += '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>\n'.format(label, *xyxy)
        text += "</image>\n"
    write(f"{root}/annotations.xml", text + "</annotations>")


def labelme(dataset, root):
    for sample, name, labels in _placed(dataset, root, plain_stem):
        shapes = [
            {"label": label, "points": [xyxy[2:], xyxy[:2]], "shape_type": "rectangle"}
            for label, xyxy in _named_boxes(dataset, labels)
        ]
        sides = dict(zip(("imageWidth", "imageHeight"), sample.size, strict=True))
        content = {"version": "5.4.1", "shapes": shapes, "imagePath": f"..\\{name}.jpg", **sides}
        write(f"{root}/{name}.json", content)


def _lines(dataset, images, texts, line):
    for _, name, labels in _placed(dataset, images, plain_stem):
        rows = (line.format(label, *xyxy) for label, xyxy in _named_boxes(dataset, labels))
        write(f"{texts}/{name}.txt", "\n".join(rows))


def kitti(dataset, root):
    line = "{} 0.00 0 -1.57 {} {} {} {} 1.5 1.6 3.9 -1000 -1000 -1000 -10"
    _lines(dataset, f"{root}/training/image_2", f"{root}/training/label_2", line)
    write(f"{root}/training/calib/{plain_stem(dataset.samples[0])}.txt", "P0:" + " 7.07e+02" * 12)


def corner_text(dataset, root):
    _lines(dataset, f"{root}/images-optional", f"{root}/ground-truth", "{} {} {} {} {}")


def open_images(dataset, root):
    text = "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf\n"
    for sample, name, labels in _placed(dataset, f"{root}/validation/data", plain_stem):
        for class_id, box in zip(labels.class_id, labels.xyxy / (sample.size * 2), strict=True):
            text += "{},xclick,/m/{},1,{},{},{},{},0\n".format(name, class_id, *box[[0, 2, 1, 3]])
    write(f"{root}/validation/labels/detections.csv", text)
    codes = "".join(f"/m/{n},{name}\n" for n, name in enumerate(dataset.names))
    write(f"{root}/validation/metadata/classes.csv", codes)


LAYOUTS = {
    writer: roboflow_stem if "roboflow" in writer.__name__ else plain_stem
    for writer in (
        *(coco, yolo, darknet, voc, roboflow_coco, roboflow_yolo, roboflow_voc),
        *(yolo_with_extensions, cvat, labelme, kitti, corner_text, open_images),
    )
}
