import pytest

from tests.support.datasets import coco_content, coco_file
from trteval import InputError
from trteval.data.classes import map_classes
from trteval.data.load import load_dataset


def paired(dataset_names, model, explicit=None, parent=None):
    """`model` is its names or, without any, its class count. The first and last have labels."""
    content = coco_content(dataset_names)
    content["categories"] += [{"id": 0, "name": parent}] if parent else []
    classes, names = (model, None) if isinstance(model, int) else (len(model), model)
    return map_classes(load_dataset(coco_file(content)), classes, names, explicit or {}).to_dataset


def test_by_name_in_any_order_and_spelling():
    assert paired(["Hot_Dog", "unused", "cat"], ["cat", "bird", "hot dog"]) == [2, None, 0]


def test_an_exact_name_wins():
    assert paired(["a", "A"], ["A", "a"]) == [1, 0]


def test_without_names_by_ascending_id():
    assert paired(["cat", "dog"], 2) == [0, 1]


@pytest.mark.parametrize("model", [2, ["cat", "dog"]])
def test_an_unused_parent_category_shifts_nothing(model):
    assert paired(["cat", "dog"], model, parent="dog") == [1, 2]


def test_explicit_pairs_by_name_or_index():
    assert paired(["chat", "dog"], ["dog", "cat"], {"chat": "cat"}) == [1, 0]
    assert paired(["cat", "dog"], 3, {"cat": "2", "dog": "0"}) == [1, None, 0]


@pytest.mark.parametrize(
    ("dataset", "model", "explicit", "message"),
    [
        (["cat", "fox"], ["cat", "dog"], {}, r"'fox'.*--class-map"),
        (["cat", "dog"], 3, {}, r"2 classes.* 3 .*--names"),
        (["cat", "cat"], ["cat", "dog"], {}, "repeated"),
        (["cat", "dog"], ["cat", "dog", "cat"], {}, "repeated"),
        (["cat", "dog"], ["cat", "dog"], {"dog": "cat"}, "repeated"),
        (["cat", "dog"], ["cat", "dog"], {"fox": "cat"}, "no class 'fox'"),
        (["cat", "dog"], ["cat", "dog"], {"dog": "2"}, r"model.*class '2'"),
    ],
)
def test_what_cannot_be_paired_is_refused(dataset, model, explicit, message):
    with pytest.raises(InputError, match=message):
        paired(dataset, model, explicit)
