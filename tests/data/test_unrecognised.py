"""Labels or frames that are there must not go unnoticed."""

from pathlib import Path

import pytest

from tests.data.test_video import film
from tests.support.commands import mentions
from tests.support.datasets import picture, write, yolo_file
from trteval.data.load import load_dataset
from trteval.errors import InputError
from trteval.settings.data import DataSettings


def load(path, **settings):
    return load_dataset(Path(path), DataSettings(need_labels=False, **settings))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.csv", "\ufeffsep=;\r\nDatei;Klasse\r\n"),
        ("sheet.csv", "image,kind,xmin,ymin,xmax,ymax\na.jpg,cat,1,2,30,40\n".encode("utf-16")),
        ("list.txt", "a.jpg 1,2,30,40,0\n"),
        ("export.json", '[{"image": "a.jpg", "bbox": [1, 2, 30, 40]}]'),
        ("val.lst", "a.jpg 1,2,30,40,0\n"),
        ("labels.zip", b"PK"),
        ("annotations/a.mat", b"MATLAB 5.0"),
    ],
)
def test_a_file_that_looks_like_labels_is_named(name, content):
    picture("set/a.jpg")
    write("set/README.txt", "Photographs from the yard, 2024.")
    write("set/camera.json", {"exposure": 0.01})
    write("set/gps.csv", "file,lat,lon,alt,speed,heading\na.jpg,48.1,11.5,520,3,270\n")
    assert not load("set").labelled
    write(f"set/{name}", content)
    with pytest.raises(InputError, match=Path(name).name):
        load("set")


@pytest.mark.parametrize(
    ("images", "labels"),
    [("JPEGImages", "Annotations/a.xml"), ("val2017", "annotations/instances_val2017.json")],
)
def test_voc_or_coco_labels_beside_the_images_are_named(images, labels):
    picture(f"set/{images}/a.jpg")
    write(f"set/{labels}", "")
    with pytest.raises(InputError, match="has the labels of the images"):
        load(f"set/{images}")


def test_labels_beside_a_folder_of_images_are_read():
    yolo_file()
    assert load("set/images/val").label_counts().tolist() == [1, 0]
    Path("set/data.yaml").unlink()
    with pytest.raises(InputError, match="--names"):
        load("set/images/val")


@pytest.mark.parametrize("still", ["a.jpg", "Thumbnail.png", "snapshot.jpg"])
def test_a_thumbnail_does_not_hide_the_videos(shapes, still):
    film("clips/a.mp4", shapes, 12)
    picture(f"clips/{still}")
    assert len(load("clips").samples) == 12
    for n in range(3):
        picture(f"clips/more{n}.jpg")
    with pytest.raises(InputError, match="both 1 video and 4 still"):
        load("clips")


@pytest.mark.parametrize("kept", [0.5, 0.97])
def test_a_cut_video_is_refused_or_marked_partial(shapes, kept):
    film("clips/a.avi", shapes, 120)
    content = Path("clips/a.avi").read_bytes()
    write("clips/cut.avi", content[: int(content.rindex(b"idx1") * kept)])
    assert len(load("clips/a.avi").samples) == 120
    with pytest.raises(InputError) as error:
        load("clips/cut.avi")
    assert mentions(str(error.value), "cut.avi", "of its 120 frames")
    dataset = load("clips/cut.avi", skip_bad_images=True)
    assert len(dataset.samples) + len(dataset.left_out["undecodable"]) == 120
