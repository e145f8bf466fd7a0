from pathlib import Path

import trteval
from tests.emulator import inference
from tests.emulator.fixtures import uninstall
from tests.emulator.kernels import compile_kernels
from tests.support.commands import cli, cli_json, mentions, refusal
from tests.support.datasets import write
from trteval.cuda import jetson, preprocess
from trteval.nms import cuda


def by_name(diagnosis):
    return {check.name: check for check in diagnosis.checks}


def test_each_problem_comes_with_its_fix(monkeypatch):
    uninstall(monkeypatch, "cuda", "pycuda", "tensorrt", "tensorrt_rtx")
    printed = cli_json("doctor")
    problems = {c["name"]: c["fix"] for c in printed["checks"] if c["status"] == "problem"}
    assert {"Driver and GPU", "cuda-bindings", "pycuda", "TensorRT"} <= set(problems)
    assert all(problems.values()) and not printed["ready"]
    assert "TensorRT cannot" in cli("doctor").stdout
    assert mentions(refusal("doctor", "--self-test"), "self-test", "TensorRT")


def test_a_driver_that_is_too_old_for_the_packages(trt_double, emulated):
    emulated.driver_version = 11040
    checks = by_name(trteval.doctor())
    assert "cuda-bindings==11.*" in checks["cuda-bindings"].fix
    assert mentions(checks["CUDA compiler"].detail, "newer", "11.4")


def test_a_jetson_is_recognised(monkeypatch):
    monkeypatch.setattr(jetson, "ROOT", Path("root"))
    write("root/etc/nv_tegra_release", "# R36 (release), REVISION: 4.3, GCID: 38968081, BOARD: x")
    write("root/proc/device-tree/model", "NVIDIA Jetson Orin Nano\0")
    detail = by_name(trteval.doctor())["JetPack"].detail
    assert detail == "6.1 or 6.2 (L4T 36.4.3) on NVIDIA Jetson Orin Nano"


def test_the_self_test_passes_and_leaves_nothing(gpu, tensorrt, driver_name):
    diagnosis = trteval.doctor(self_test=True)
    assert diagnosis.ready and diagnosis.self_test, diagnosis.checks
    assert by_name(diagnosis)[f"Kernels, {driver_name}"].status == "ok"
    assert list(Path().iterdir()) == []


def test_the_self_test_finds_a_wrong_kernel(trt_double, emulated):
    wrong = cuda.SOURCE.read_text().replace("(areas - overlap) >", "(areas - overlap * 0.999f) >")
    emulated.kernels = compile_kernels([write("wrong.cu", wrong).absolute(), preprocess.SOURCE])
    result = cli("doctor", "--self-test")
    assert result.exit_code == 1
    assert mentions(result.stdout, "differs", "NMS")


def test_the_self_test_finds_a_wrong_engine(trt_double, monkeypatch):
    def drifting(run, *arguments):
        inference.enqueue_inference(lambda *feed: [run(*feed)[0] * 0.99], *arguments)

    monkeypatch.setattr(trt_double("8.5"), "enqueue_inference", drifting)
    diagnosis = trteval.doctor(self_test=True)
    assert (diagnosis.self_test, by_name(diagnosis)["Engine"].status) == (False, "failed")
