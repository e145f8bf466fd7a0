"""Verdicts as JUnit XML: a suite for each candidate, and a case for each check."""

from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from trteval.acceptance.record import Acceptance
from trteval.reports.phrases import compared_data, compared_thresholds
from trteval.system.text import printable, simulated_mark
from trteval.verdict.comparison import Comparison, reasons

OURS = b'<testsuites name="trteval '


def acceptance_junit(result: Acceptance) -> bytes:
    suites = []
    for one in result.candidates:
        properties = {
            "backend": result.backend,
            "board": result.board.model,
            "sha256": one.sha256 or "",
            "limits": result.limits_note,
            "rule": result.rule,
        }
        if one.int8:
            properties["int8_share"] = f"{one.int8.share:.4f}"
            properties["float_layers"] = ", ".join(layer.name for layer in one.int8.float_layers)
        name = f"{one.name} on {one.backend}{simulated_mark(one.simulated)}"
        suites.append(suite := _suite(name, properties, one.comparison, one.reasons))
        suite.attrib |= {"hostname": printable(result.board.host), "timestamp": result.created[:19]}
    return _document(f"accept {result.model}", suites)


def comparison_junit(result: Comparison) -> bytes:
    side = result.candidate
    properties = {"reference": result.reference.name, "sha256": side.sha256, "rule": result.rule}
    suite = _suite(side.name + simulated_mark(side.simulated), properties, result, reasons(result))
    return _document(f"compare {side.name}", [suite])


def _document(title: str, suites: list[Element]) -> bytes:
    root = Element("testsuites", name=printable(f"trteval {title}"))
    root.extend(suites)
    for element in (root, *root):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _suite(
    name: str, properties: dict[str, str], comparison: Comparison | None, why: Sequence[str]
) -> Element:
    """Without a `comparison` the candidate could not run, and the last of `why` is the cause."""
    suite = Element("testsuite", name=printable(name))
    listed = SubElement(suite, "properties")
    if comparison:
        judged = {"data": compared_data(comparison), "thresholds": compared_thresholds(comparison)}
        properties = properties | judged
    for key, value in properties.items():
        SubElement(listed, "property", name=key, value=printable(value))

    cases = [
        (" ".join(filter(None, [check.limit, check.subject])), str(check.status), check.reason)
        for check in (comparison.checks if comparison else ())
    ] or [("run", "error", why[-1])]
    context = [line for line in why if line not in (reason for *_, reason in cases)]
    uses: Counter[str] = Counter()
    for title, status, reason in cases:
        uses[title] += 1  # viewers merge cases of one name
        unique = title if uses[title] == 1 else f"{title} ({uses[title]})"
        case = SubElement(suite, "testcase", classname=printable(name), name=printable(unique))
        if status == "pass":
            SubElement(case, "system-out").text = printable(reason)
        else:  # never as skipped, which most viewers count as green
            tag = "error" if status == "error" else "failure"
            problem = SubElement(case, tag, type=status, message=printable(f"{status}: {reason}"))
            problem.text = "\n".join(map(printable, [reason, *context]))
    if comparison and comparison.warnings:
        SubElement(suite, "system-err").text = "\n".join(map(printable, comparison.warnings))
    return suite
