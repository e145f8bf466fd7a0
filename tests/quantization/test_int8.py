import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import trteval
from tests.support.commands import cli, cli_json, mentions, refusal
from tests.support.datasets import coco_file, write
from tests.support.tiny import CONVS, run, tiny_model
from trteval.data.paths import find_images
from trteval.model.graph import conv_precisions
from trteval.model.onnx_file import load_onnx
from trteval.model.topology import DQ, Topology
from trteval.progress import silent
from trteval.quantization.convert import Int8Maker
from trteval.quantization.float_model import FloatModel
from trteval.quantization.harm import Reference
from trteval.quantization.int8 import write_qdq
from trteval.settings.conversion import Int8Recipe
from trteval.synthetic import MODEL_PATH


def quantised(model, calib, out="q.onnx", **options):
    result = trteval.quantize(model, precision="int8", calib=calib, out=out, **options)
    onnx.checker.check_model(out, full_check=True)
    assert trteval.check(out).findings == []
    return result


@pytest.mark.parametrize("base", ["fp32", "fp16"])
@pytest.mark.parametrize("batch", [1, 3, None])
def test_any_batch_over_either_base(calib, base, batch):
    result = quantised(tiny_model(batch=batch), calib, base=base)
    kinds = [kind for _, kind in conv_precisions(onnx.load("q.onnx"))]
    assert kinds.count(base) == len(result.float_layers) == len(CONVS) - kinds.count("int8") > 0
    assert result.int8_share >= 0.9
    assert result.int8_share + sum(f.work_share for f in result.float_layers) == pytest.approx(1)
    assert np.abs(run("q.onnx") - run("tiny.onnx"))[..., 4:].mean() < 0.03


def test_an_fp16_graph_is_taken_too(calib):
    trteval.quantize(tiny_model(), precision="fp16", out="half.onnx")
    assert quantised("half.onnx", calib, min_int8=1).int8_share == 1


def test_where_the_pairs_go(calib):
    quantised(tiny_model(), calib, min_int8=1)
    graph = Topology(onnx.load("q.onnx").graph)

    def inputs(tensor):
        return list(graph.nodes[graph.producer[tensor]].input)

    assert [graph.made_by(name) for name in inputs("residual")] == [DQ, "Mul"]
    assert inputs("residual")[0] == inputs("branch1_raw")[0]
    # What flows into the Concat is INT8 already, and at the scale that it leaves with.
    pairs = [inputs(tensor)[0] for tensor in ("up", "pooled", "merge_raw")]
    assert len({graph.constant(inputs(pair)[1]).item() for pair in pairs}) == 1
    assert all(graph.nodes[at].op_type != DQ for at in set(range(len(graph.nodes))) - graph.body)
    assert graph.constant(inputs("down_raw")[2]).dtype == np.float32


def test_the_simulation_computes_what_the_graph_says():
    """Saturated inputs and weights overflow the 16-bit sums of fused kernels without VNNI."""
    text = """<ir_version: 8, opset_import: ["": 13]>
        worst (float[1, 64, 1, 1] x) => (float[1, 1, 1, 1] y)
        <float one = {1}, float coarse = {16129}, int8 zero = {0}> {
            q = QuantizeLinear(x, one, zero)  d = DequantizeLinear(q, one, zero)
            w = DequantizeLinear(weights, one, zero)  sum = Conv(d, w)
            r = QuantizeLinear(sum, coarse, zero)  y = DequantizeLinear(r, coarse, zero) }"""
    model = onnx.parser.parse_model(text)
    weights = np.full((1, 64, 1, 1), 127, np.int8)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    assert run(model, 300).item() == 64 * 127 * 127


def test_fitting_does_less_harm_than_rounding(calib, shapes):
    source = FloatModel(load_onnx(MODEL_PATH), None)
    maker = Int8Maker(source, trteval.calibrate(MODEL_PATH, calib).ranges, Int8Recipe(), "fp32")
    unseen = [x["images"][0] for x in source.inputs(find_images(shapes.parent)[8:])]
    reference = Reference(source.detector.head, (run(MODEL_PATH, image) for image in unseen))
    plain = write_qdq(maker.layout, maker.costs.places, maker.ranges.limits)
    graphs = (maker.make(maker.most, silent).proto, plain)
    fitted, rounded = (reference.harm(run(graph, image) for image in unseen) for graph in graphs)
    assert 0 < fitted < 0.9 * rounded
    # With nothing quantised, only the FP16 in which fitting holds its tensors is left.
    exact = maker.make(~maker.most, silent).proto
    assert reference.harm(run(exact, image) for image in unseen) < 1e-6


def one_loud_channel(weights):
    weights["merge_b"][0] = 300
    weights["head16_w"][:, 0] = 0


def test_the_layer_that_does_harm_stays_in_float(calib):
    result = quantised(tiny_model(change=one_loud_channel), calib, min_int8=0.95, method="minmax")
    worst = max(result.float_layers, key=lambda layer: layer.harm_share)
    assert worst.name == "head16_raw" and worst.harm_share > 0.9


@pytest.fixture
def no_gains(monkeypatch):
    """A channel this loud would get a Mul, which leaves nothing to rescale."""
    monkeypatch.setattr("trteval.quantization.gains._OUTLIER", np.inf)


def test_a_loud_channel_is_turned_down_with_no_new_node(calib, no_gains):
    model = tiny_model(change=one_loud_channel)
    assert trteval.calibrate(model, calib).ranges.rescalings["merge"].harm_left < 0.5
    errors, nodes = [], []
    for method in ("learned", "mse"):
        quantised(model, calib, f"{method}.onnx", min_int8=1, method=method)
        errors.append(np.abs(run(f"{method}.onnx") - run(model))[0, :48, 4:].mean())
        nodes.append([node.op_type for node in onnx.load(f"{method}.onnx").graph.node])
    assert errors[0] < 0.7 * errors[1] and nodes[0] == nodes[1]


def test_with_relu_a_rescaling_is_exact_even_for_a_dead_channel(calib, no_gains):
    def loud_and_dead(weights):
        one_loud_channel(weights)
        weights["merge_b"][1] = -300

    model = onnx.load(tiny_model(change=loud_and_dead))
    node = next(node for node in model.graph.node if node.output[0] == "merge")
    node.CopyFrom(onnx.helper.make_node("Relu", ["merge_raw"], ["merge"]))
    onnx.save(model, "relu.onnx")
    found = trteval.calibrate("relu.onnx", calib).ranges.rescalings["merge"]
    np.testing.assert_allclose(np.multiply(found.gains, found.slopes), 1, rtol=1e-3)
    assert not any(found.offsets) and np.abs(found.intercepts[1:]).max() < 0.01


def test_a_model_that_sees_nothing_keeps_its_outputs_in_float(calib):
    def blind(weights):
        weights["head16_b"][:] = weights["head32_b"][:] = -30

    arguments = ["--precision=int8", "--calib", calib, "--out=q.onnx"]
    result = cli("quantize", tiny_model(change=blind), *arguments)
    assert "finds nothing" in result.stderr
    assert "head16_raw" in result.stdout and "head32_raw" in result.stdout


def test_eval_makes_the_graph_once(calib):
    arguments = ["eval", tiny_model(), "--data", coco_file(), "--precision=int8", "--calib", calib]
    first, second = cli_json(*arguments, "--no-plots"), cli(*arguments, "--no-plots")
    assert first["backend"]["simulated"] and "Reusing engines" in second.stderr
    assert first["model"]["sha256"] == quantised("tiny.onnx", calib).sha256


@pytest.fixture
def search(calib):
    """Labels are the FP32 model's own detections, so that every change costs AP."""
    truth = coco_file()
    trteval.evaluate(tiny_model(), truth, out="own", max_det=20, plots=False)
    content = json.loads(truth.read_text())
    rows = json.loads(Path("own/predictions.json").read_text())
    content["annotations"] = [{**row, "id": n} for n, row in enumerate(rows, 1)]
    options = ["--calib", calib, "--out=q.onnx", "--tune-data", write(truth, content)]
    return ["quantize", "tiny.onnx", "--precision=int8", *options]


def test_the_search_stops_at_the_first_step_within_the_limit(search):
    failed = cli(*search, "--max-drop=0", "--json")
    steps = json.loads(failed.stdout)["search"]["steps"]
    assert failed.exit_code == 1 and not Path("q.onnx").exists()
    shares = [step["int8_share"] for step in steps]
    assert shares == sorted(set(shares), reverse=True) and shares[0] == 1 and shares[-1] >= 0.5
    assert mentions(cli(*search, "--max-drop=0", "--min-int8=1").stdout, "--max-drop", "--min-int8")

    best = min(steps, key=lambda step: step["drop"])
    found = cli_json(*search, "--max-drop", best["drop"] * 100 + 1e-9)
    assert found["search"]["steps"] == steps[: steps.index(best) + 1] and best != steps[0]
    tuned = cli_json("eval", "q.onnx", "--data", search[-1], "--no-plots")
    assert tuned["metrics"]["coco"]["ap"] == pytest.approx(best["ap"], abs=1e-9)
    assert tuned["conversion"]["tuning_overlap"] == 1


def test_bad_input(calib):
    before = Path(tiny_model()).read_bytes()
    int8 = ["quantize", "tiny.onnx", "--precision=int8", "--calib", calib]
    Path("link.onnx").symlink_to("tiny.onnx")
    assert "--calib" in refusal(*int8[:3], "--out=q.onnx")
    assert "needs calibration" in refusal("eval", "tiny.onnx", "--data", coco_file(), int8[2])
    assert "the input" in refusal(*int8, "--out=link.onnx", "--overwrite")
    assert "needs both" in refusal(*int8, "--out=q.onnx", "--max-drop=1")
    assert mentions(refusal(*int8, "--out=q.onnx", "--min-int8=85"), "--min-int8", "85")
    assert "Add --precision int8" in refusal("build", "tiny.onnx", "--calib", calib)
    quantised("tiny.onnx", calib)
    assert "it exists" in refusal(*int8, "--out=q.onnx")
    for precision in ("fp16", "int8"):
        options = [f"--precision={precision}", *int8[3:] * (precision == "int8")]
        assert "quantised already" in refusal("quantize", "q.onnx", *options, "--out=r.onnx")
        assert "quantised already" in refusal("build", "q.onnx", *options)
    assert Path("tiny.onnx").read_bytes() == before


def test_the_provenance_of_version_1_opens():
    sample = load_onnx(Path(__file__).parents[1] / "samples" / "conversion-v1" / "tiny-int8.onnx")
    assert (sample.provenance.version, len(sample.provenance.calibration_images)) == (1, 8)
