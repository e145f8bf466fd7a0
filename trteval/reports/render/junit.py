"""Write test suites as JUnit XML."""

from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from trteval.reports.document import TestSuite
from trteval.system.text import printable

OURS = b'<testsuites name="trteval '
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error"}


def to_junit(title: str, suites: Sequence[TestSuite]) -> bytes:
    root = Element("testsuites", name=printable(f"trteval {title}"))
    root.extend([_suite(suite) for suite in suites])
    for element in (root, *root):
        for attribute, tag in _COUNTED.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _suite(suite: TestSuite) -> Element:
    attributes = {"name": suite.name, **suite.attributes}
    element = Element("testsuite", {key: printable(text) for key, text in attributes.items()})
    properties = SubElement(element, "properties")
    for key, value in suite.properties.items():
        SubElement(properties, "property", name=key, value=printable(value))
    uses: Counter[str] = Counter()
    for name, status, reason in suite.cases:
        uses[name] += 1  # viewers merge cases of one name
        unique = name if uses[name] == 1 else f"{name} ({uses[name]})"
        case = SubElement(
            element, "testcase", classname=printable(suite.name), name=printable(unique)
        )
        if status == "pass":
            SubElement(case, "system-out").text = printable(reason)
        else:  # never as skipped, which most viewers count as green
            tag = "error" if status == "error" else "failure"
            problem = SubElement(case, tag, type=status, message=printable(f"{status}: {reason}"))
            problem.text = "\n".join(map(printable, [reason, *suite.context]))
    if suite.warnings:
        SubElement(element, "system-err").text = "\n".join(map(printable, suite.warnings))
    return element
