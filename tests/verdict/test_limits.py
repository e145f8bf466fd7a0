from dataclasses import dataclass
from pathlib import Path

import pytest

import trteval
from tests.support.commands import mentions, refusal
from tests.support.datasets import write
from tests.support.runs import counted_case, scored
from trteval.settings.nms import OperatingPoint
from trteval.settings.verdict import VerdictSettings
from trteval.verdict.limits import PER_CENT, Limits, by_class, limit
from trteval.verdict.limits_file import choose_limits, read_limits
from trteval.verdict.measures import deployed
from trteval.verdict.rules import at_least

SAMPLE = Path(__file__).parents[1] / "samples" / "limits-v1" / "limits.yaml"


def test_the_samples_of_version_1_set_every_limit():
    limits, more = read_limits(SAMPLE), read_limits(SAMPLE.with_name("operating-point.yaml"))
    unset = Limits.table().keys() - {*limits.in_force, *more.in_force}
    later = {"max_regression", "max_dropped", "clocks_locked"}
    assert unset == {*later, "deploy_iou", "deploy_conf", "class_conf"}  # which only pin
    assert limits.no_throttling is True and more.min_class_recall == {"person": 90}
    assert limits.pinned(own := OperatingPoint(0.3, 0.5, {"car": 0.1})) == own
    assert more.pinned(own) == OperatingPoint(0.35, 0.45, {"person": 0.2})
    assert (limits.max_class_drop, limits.power_mode) == ({"person": 2, "car": 3}, "15W")
    assert (
        limits.max_drop,
        choose_limits(VerdictSettings(limits=SAMPLE, max_drop=0)).max_drop,
    ) == (1, 0)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffversion: 1\r\nmax_drop: .5  # points\r\nno_throttling: Yes\r\n",
        '{"format": "trteval.limits", "version": 1, "max_drop": 5e-1, "no_throttling": true}',
        '{\n\t"version": 1,\n\t"max_drop":\t0.5,\n\t"no_throttling": true\n}',
        "version:\t1\t\r\n\t\nmax_drop: 0.5\t\t# points\nno_throttling: true\t",
        "---\nno_throttling: on\nmax_drop: '0.50'\nversion: 1",
    ],
)
def test_as_people_save_it(text):
    limits = read_limits(write("limits.yaml", text))
    assert (limits.max_drop, limits.no_throttling) == (0.5, True)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("max_dorp: 1", "max_drop\\?"),
        ("colour: red", r"'colour'.*min_ap"),
        ("max_drop: 0,5", "no unit"),
        ("max_p99_ms: 30 ms", "no unit"),
        ("max_drop: [1]", "plain number"),
        ("max_drop: true", "plain number"),
        ("max_drop:", "no value"),
        ("max_class_drop: {}", "no value"),
        ("max_class_drop: {person:2}", "colon"),
        ("max_drop: -1", "from 0 to 100"),
        ("max_class_drop: {a: nan}", "from 0 to 100"),
        ("max_p99_ms: inf", "0 or more"),
        ("min_recall: 0.8", "Write 80"),
        ("max_drop: 1\nmax_drop: 9", "given twice"),
        ("no_throttling: maybe", "true or false"),
        ("no_throttling: false", "no limit"),
        ("format: other", r"'other'.*trteval.limits"),
        ("max_drop: [", "not valid YAML"),
        ("min_recall: {person: 90}", "min_class_recall"),
        ("min_class_recall: {person: 0.9}", "Write 90"),
        ("deploy_conf: {person: 0.4}", "class_conf"),
        ("class_conf: 0.4", "person: 0.4"),
        ("deploy_conf: 25", "from 0 to 1,"),
    ],
)
def test_a_malformed_line(line, cause):
    with pytest.raises(trteval.InputError, match=cause):
        read_limits(write("limits.yaml", f"version: 1\n{line}\n"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds lines"),
        ("max_drop: 1", "version: 1"),
        ("version: 1.0\nmax_drop: 1", "whole number"),
        ("version: 2\nmax_warp: 9", "Upgrade trteval"),
        ("version: 1\nmax_drop: 1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_malformed_file(content, cause):
    with pytest.raises(trteval.InputError, match=cause):
        read_limits(write("limits.yaml", content))


def test_a_version_that_is_too_long_for_a_number():
    with pytest.raises(trteval.InputError, match="version"):
        read_limits(write("limits.yaml", f"version: {'9' * 5000}\nmax_drop: 1"))


def test_pins_need_a_limit_from_somewhere():
    pins = write("limits.yaml", "version: 1\ndeploy_conf: 0.4")
    assert choose_limits(VerdictSettings(limits=pins, max_drop=1)).deploy_conf == 0.4
    with pytest.raises(trteval.InputError, match="no limit"):
        choose_limits(VerdictSettings(limits=pins))


def test_a_new_limit_is_one_row(monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Extended(Limits):
        min_f1: float | None = limit("Deployed F1", PER_CENT, deployed("f1"), at_least)
        min_class_f1: float | dict[str, float] | None = by_class(min_f1)  # noqa: RUF009

    monkeypatch.setattr("trteval.verdict.limits_file.Limits", Extended)
    run = scored("a", *counted_case({"cat": ([0.9, 0], []), "dog": ([0.9], [])}))
    checks = trteval.compare(run, run, limits={"min_f1": 75, "min_class_f1": 75}).checks
    assert [(one.status, one.reason.partition(", and")[0]) for one in checks] == [
        ("pass", "Deployed F1 is 80.00"),
        ("fail", "Deployed F1 of 'cat' is 66.67"),
    ]
    for bad, cause in ((0.9, "Write 90"), (101, "0 to 100"), ({"cat": 75}, "in min_class_f1")):
        with pytest.raises(trteval.InputError, match=cause):
            trteval.compare(run, run, limits={"min_f1": bad})


def test_the_manual_lists_every_limit():
    manual = (Path(__file__).parents[2] / "docs" / "verdicts.md").read_text("utf-8")
    assert [key for key in Limits.table() if f"`{key}`" not in manual] == []


@pytest.mark.parametrize("flag", ["--min-recall", "--min-precision"])
@pytest.mark.parametrize("floor", [0.9, 1])
def test_thresholds_refuses_a_fraction_as_the_file_does(flag, floor):
    said = refusal("thresholds", "any", flag, floor)
    assert mentions(said, flag, "looks like a fraction", f"Write {floor * 100:g}.")
