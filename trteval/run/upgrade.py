"""Bring version 1 of `run.json` and `bench.json` up to date. No other code knows that version."""

from typing import Any


def upgrade_run(content: dict[str, Any]) -> None:
    settings = content["settings"]
    if model := content.get("model"):
        _upgrade_head(model)
        model.setdefault("input_format", {})["resize"] = settings["resize"]
    if settings.get("deployable_conf") is None:
        # The earliest runs kept their deployed detections at their own confidence alone.
        settings["deployable_conf"] = settings["deployed"]["conf"] if model else 0
    deployed = content["metrics"].get("deployed")
    if deployed and deployed.get("labels") is None:
        del content["metrics"]["deployed"]  # it lacks the counts, so `load_run` counts them


def upgrade_benches(content: dict[str, Any]) -> None:
    for bench in content["benches"]:
        if bench["model"]:
            _upgrade_head(bench["model"])


def _upgrade_head(model: dict[str, Any]) -> None:
    head = model["head"]
    if finished := head.pop("finished", None):
        head |= {"graph_nms": finished["nms"], "layout": "in_graph_nms"}
        head["outputs"] = finished["outputs"]
    elif not head.get("layout"):
        sides = [head["anchors"], 4 + head["objectness"] + head["classes"]]
        shape = [model["batch"], *(sides[::-1] if head["transposed"] else sides)]
        table = {"name": head["output"], "dtype": model["output_type"], "shape": shape}
        head["layout"] = "yolov8" if head["transposed"] else "yolov5"
        head["outputs"] = {"table": table}
