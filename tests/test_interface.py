"""What programs may rely on. To pin additions: python tests/test_interface.py

interface.txt only grows. A line that no longer holds is a break for somebody's program.
"""

import dataclasses
import inspect
import re
import typing
from pathlib import Path

import pytest

import trteval
from trteval.cli import main, running
from trteval.engine.manifest import read_manifest

PINNED = Path(__file__).with_name("interface.txt")


def functions():
    for name in trteval.__all__:
        if not inspect.isfunction(function := getattr(trteval, name)):
            continue
        hints = typing.get_type_hints(function)
        for kind in typing.get_args(hints["return"]) or [hints["return"]]:
            yield f"{name} -> {kind.__name__}"
        for place, one in enumerate(inspect.signature(function).parameters.values()):
            if one.kind == one.VAR_KEYWORD:
                [keywords] = typing.get_args(hints[one.name])
                yield from (f"{name}({key}=)" for key in keywords.__annotations__)
            elif one.kind == one.KEYWORD_ONLY:
                yield f"{name}({one.name}={'required' * (one.default is one.empty)})"
            else:
                yield f"{name}({one.name} at {place})"


def records(kind):
    """The dataclasses within a type."""
    if dataclasses.is_dataclass(kind):
        yield kind
    for inner in typing.get_args(kind):
        yield from records(inner)


def results():
    """Each field is an attribute and a JSON key. A record is listed once, wherever it is used."""
    waiting, seen = [getattr(trteval, name) for name in trteval.__all__], {}
    for kind in waiting:
        if isinstance(kind, type) and issubclass(kind, Exception):
            yield f"{kind.__name__} is a {kind.__base__.__name__}"
        elif dataclasses.is_dataclass(kind) and kind not in seen:
            seen[kind] = kind.__name__ + "'" * [k.__name__ for k in seen].count(kind.__name__)
            waiting += [k for hint in typing.get_type_hints(kind).values() for k in records(hint)]
    for kind, name in seen.items():
        for field, hint in typing.get_type_hints(kind).items():
            yield " ".join([f"{name}.{field}", *(seen[inner] for inner in records(hint))])
        if kind.__name__ in trteval.__all__:
            members = {key for key in vars(kind) if key[0] != "_"} - kind.__annotations__.keys()
            yield from (f"{name}.{member}" for member in members & {"to_dict", "metrics"})


def command_line():
    for command in (main, *main.commands.values()):
        for one in command.params:
            for flag in (*one.opts, *one.secondary_opts):
                yield f"trteval {command.name} {flag}{' required' * one.required}"
                for choice in getattr(one.type, "choices", ()):
                    yield f"trteval {command.name} {flag} {choice}"
    for name in ("FAILED", "COULD_NOT_RUN", "INCONCLUSIVE", "INTERRUPTED"):
        yield f"exit code {getattr(running, name)} {name}"


def interface():
    return {*functions(), *results(), *command_line()}


def pinned():
    return set(PINNED.read_text(encoding="utf-8").splitlines())


def test_nothing_is_lost():
    assert pinned() - interface() == set()


def test_every_addition_is_pinned():
    assert interface() - pinned() == set()


@pytest.mark.parametrize("verb", main.commands)
def test_a_verb_has_the_same_options_in_python_and_on_the_command_line(verb):
    name = {"eval": "evaluate"}.get(verb, verb)
    keywords = {m[1] for line in functions() if (m := re.match(rf"{name}\((\w+)", line))}
    flags = {one.name for one in main.commands[verb].params}
    assert keywords - {"progress", "workdir"} == flags - {"as_json"}


def test_results_that_reshape_their_json():
    samples = Path(__file__).with_name("samples")
    run = trteval.load_run(samples / "run-v1")
    assert list(run.to_dict()) == ["folder", *dataclasses.asdict(run.record)]
    model = samples / "ranges-v1" / "tiny.onnx"
    found = trteval.calibrate(model, model.with_suffix(".json"))
    assert list(found.to_dict()) == ["file", "reused", *dataclasses.asdict(found.ranges)]
    manifest = read_manifest(samples / "engine-v1" / "shapes.engine")
    engine = trteval.Engine(Path("a"), manifest, reused=True)
    assert list(engine.to_dict()) == ["file", "reused", *dataclasses.asdict(manifest)]
    made = trteval.quantize(model, precision="fp16", out="fp16.onnx")
    for result in (made, trteval.report(run, out="table.csv")):
        assert list(result.to_dict()) == ["file", *list(dataclasses.asdict(result))[1:]]


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned() | interface())), "utf-8")
