from pathlib import Path

import pytest

from tests.support.datasets import picture, write
from tests.support.layouts import voc_object, voc_xml
from trteval import InputError
from trteval.data.load import load_dataset
from trteval.settings.data import DataSettings

CAT = voc_object("cat", [11, 11, 31, 41])


def read(*objects, options=None, **xml):
    picture("set/a.png")
    write("set/a.xml", voc_xml(*objects, **xml))
    return load_dataset(Path("set"), DataSettings(**options or {}))


def devkit(**lists):
    for stem in "abc":
        picture(f"VOC/JPEGImages/{stem}.png")
        write(f"VOC/Annotations/{stem}.xml", voc_xml(CAT, file="C:\\old\\renamed.jpg"))
    for split, text in lists.items():
        write(f"VOC/ImageSets/Main/{split}.txt", text)


def ids(path, **options):
    return [sample.id for sample in load_dataset(Path(path), DataSettings(**options)).samples]


@pytest.mark.parametrize(
    ("lists", "path", "splits", "expected"),
    [
        ({"train": "a\nb", "val": "c"}, "VOC", (), "c"),
        ({"train": "a", "test": "b"}, "VOC", (), "abc"),
        ({}, "VOC/Annotations", (), "abc"),
        ({}, "VOC/Annotations/a.xml", (), "abc"),
        ({"train": "a", "test": "b", "val": "c"}, "VOC", ("train", "test"), "ab"),
        ({"test": "b.png\nJPEGImages/c.png", "val": "a"}, "VOC/ImageSets/Main/test.txt", (), "bc"),
    ],
)
def test_the_split_of_a_devkit(lists, path, splits, expected):
    devkit(**lists)
    assert ids(path, splits=splits) == list(expected)


def test_stale_names_are_paired_by_stem_and_counted():
    devkit()
    assert load_dataset(Path("VOC")).repairs == {
        "stale image names in XML files, paired by stem": 3
    }


def test_a_listed_image_must_exist_somewhere():
    devkit(val="a\nz")
    with pytest.raises(InputError, match=r"val\.txt.*'z'"):
        ids("VOC")


def test_one_stem_with_two_extensions_needs_its_name_inside():
    picture("set/a.jpg")
    dataset = read(CAT)
    assert {s.file: len(s.labels) for s in dataset.samples} == {"a.jpg": 0, "a.png": 1}
    with pytest.raises(InputError, match="Rename"):
        read(CAT, file="stale.png")


def test_score_needs_no_images():
    write("set/a.xml", voc_xml(CAT))
    assert ids("set", need_images=False) == ["a"]


@pytest.mark.parametrize("size", [None, (0, 0), ("64.0", 64)])
def test_decimals_no_flag_and_no_size(size):
    [sample] = read(voc_object("cat", [11.5, " 11 ", "3.1e1", 41]), size=size).samples
    assert (sample.size, sample.labels.xywh.tolist()) == ((64, 64), [[10.5, 10, 19.5, 30]])
    assert not sample.labels.difficult.any()


def test_parts_are_no_objects():
    part = voc_object("head", [12, 12, 15, 15]).replace("object", "part")
    dataset = read(voc_object("person", [11, 11, 31, 41], part))
    assert (dataset.names, dataset.samples[0].labels.xywh.tolist()) == (
        ["person"],
        [[10, 10, 20, 30]],
    )


def test_difficult_objects_are_flagged_and_counted():
    dataset = read(CAT, voc_object("cat", [2, 2, 9, 9], "<difficult>1</difficult>"))
    assert dataset.samples[0].labels.difficult.tolist() == [False, True]
    assert dataset.label_counts().tolist() == [1]
    assert "difficult objects" in next(iter(dataset.repairs))


@pytest.mark.parametrize(
    ("left", "origin", "expected", "said"),
    [(1, None, 0, 1), (5, None, 4, 1), (0, None, 0, 0), (5, 0, 5, 0)],
)
def test_the_first_pixel_is_stated(left, origin, expected, said):
    dataset = read(voc_object("cat", [left, 9, 30, 30]), options={"voc_origin": origin})
    assert dataset.samples[0].labels.xywh[0, 0] == expected
    assert f"count from {said}" in dataset.notes[1]


def test_classes_are_sorted_or_follow_a_names_file():
    objects = voc_object("zebra", [2, 2, 9, 9]), CAT
    assert [(c.id, c.name) for c in read(*objects).categories] == [(1, "cat"), (2, "zebra")]
    write("set/classes.txt", "zebra\nowl\ncat")
    assert read(*objects).samples[0].labels.class_id.tolist() == [0, 2]
    with pytest.raises(InputError, match=r"'zebra'.*names file"):
        read(*objects, options={"names": ["cat"]})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (voc_object("cat", [30, 9, 9, 30]), r"object 2.*corners"),
        (voc_object("cat", [9, 9, 300, 30]), r"object 2.*outside"),
        (voc_object("cat", [9, 9, "nan", 30]), "object 2: <xmax> must be a number"),
        (voc_object("", [9, 9, 20, 30]), "object 2: it has no <name>"),
        (voc_object("cat", [9, 9, 20, 30], "<difficult>2</difficult>"), "difficult"),
        ("<object><name>cat</name></object>", "it has 0 <bndbox>"),
        ("<path>R&D</path>", "&amp;"),
    ],
)
def test_faults_name_their_object(content, message):
    with pytest.raises(InputError, match=f"a.xml.*{message}"):
        read(CAT, content)
