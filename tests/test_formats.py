"""Every stored format has a sample that opens whole. A released sample is never changed."""

import json
import re
from pathlib import Path

import onnx
import pytest
import yaml

import trteval
from trteval.acceptance import folder as accept_folder
from trteval.acceptance.record import load_acceptance
from trteval.backends.tensorrt.manifest import read_manifest
from trteval.board import capture_format as result
from trteval.board.pack_format import read_pack
from trteval.model.onnx_file import load_onnx
from trteval.quantization.ladder import read_ladder
from trteval.quantization.ranges import read_ranges
from trteval.run.bench import load_benches
from trteval.run.folder import load_data
from trteval.system.json_files import read_versioned, to_plain

SAMPLES = Path(__file__).with_name("samples")
CONVERTED = SAMPLES / "conversion-v1" / "tiny-int8.onnx"
READERS = {
    "run.json": lambda path: trteval.load_run(path.parent).record,
    "bench.json": lambda path: {"benches": load_benches(trteval.load_run(path.parent))},
    "accept.json": lambda path: load_acceptance(path.parent),
    "plan.json": lambda path: read_versioned(
        path, accept_folder._PlanFile, accept_folder.FORMAT, 1
    ),
    "shapes.engine.json": lambda path: read_manifest(path.with_suffix("")),
    "tiny.json": read_ranges,
    "ladder.json": read_ladder,
    "pack.json": lambda path: read_pack(path.parent),
    "result.json": lambda path: read_versioned(path, result.Result, result.FORMAT, 1),
}


def assert_holds(read, stored):
    """A later version may add keys. Paths follow a folder that has moved."""
    if isinstance(stored, dict):
        if "anchors" in stored and (finished := stored.get("finished")):
            assert (read["graph_nms"], read["outputs"]) == (finished["nms"], finished["outputs"])
        moved = {"finished"} if "anchors" in stored else set()
        for key in stored.keys() - {"format", "version", "folder", "file", *moved}:
            assert_holds(read[key], stored[key])
    elif isinstance(stored, list):
        for pair in zip(read, stored, strict=True):
            assert_holds(*pair)
    else:
        assert read == stored


def conversion_record():
    return json.loads({e.key: e.value for e in onnx.load(CONVERTED).metadata_props}["trteval"])


def test_each_format_has_a_sample_of_each_version():
    source = "".join(path.read_text("utf-8") for path in SAMPLES.parents[1].glob("trteval/**/*.py"))
    declared = re.findall(r'FORMAT, VERSION = "(.+)", (\d+)', source)
    contents = [json.loads(path.read_bytes()) for path in SAMPLES.rglob("*.json")]
    contents += [yaml.safe_load(path.read_bytes()) for path in SAMPLES.rglob("*.yaml")]
    stamped = [one for one in [*contents, conversion_record()] if "format" in one]
    assert {(one["format"], one["version"]) for one in stamped} == {
        (name, version) for name, last in declared for version in range(1, int(last) + 1)
    }


@pytest.mark.parametrize(
    "name", sorted(str(path.relative_to(SAMPLES)) for n in READERS for path in SAMPLES.rglob(n))
)
def test_nothing_that_was_stored_is_lost(name):
    path = SAMPLES / name
    assert_holds(to_plain(READERS[path.name](path)), json.loads(path.read_bytes()))


def test_nor_of_a_conversion():
    assert_holds(to_plain(load_onnx(CONVERTED).provenance), conversion_record())


def test_a_capture_gives_the_run_with_views_that_it_once_did():
    stored = trteval.load_run(SAMPLES / "views-v1")
    collected = trteval.collect(SAMPLES / "capture-v1", max_det=10, plots=False)
    found = trteval.compare(stored, collected)
    assert (found.views, found.delta.ap.value) == (2, 0) and found.delta.ap.reference > 0.1
    assert load_benches(collected)[0].latency_ms == load_benches(stored)[0].latency_ms


def test_a_scored_run_has_its_detections_and_can_be_compared():
    evaluated, scored = (trteval.load_run(SAMPLES / name) for name in ("run-v1", "score-v1"))
    assert [len(found) for found in load_data(scored).results.per_image(3)] == [10] * 3
    assert trteval.compare(evaluated, scored, max_drop=0, confidence=0).verdict == "pass"
