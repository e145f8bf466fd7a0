"""Each kind of file, as Windows programs and people save it."""

import re

import pytest

from tests.support.datasets import write
from tests.support.project import FILES, write_project
from trteval import InputError

HARMLESS = {
    "Notepad": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old Macs": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "blank lines at the end": lambda text: text + "\r\n \r\n\r\n",
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "trailing tabs": lambda text: text.replace("\n", "\t\n"),
    "tabs between": lambda text: re.sub(r"(?<=\S) ", "\t", text),
    "backslashes": lambda text: text.replace("images/val", "images\\val"),
}
DOUBTFUL = {  # what the message must name, if the file is refused
    "PowerShell": (lambda text: text.encode("utf-16"), "UTF-8"),
    "ANSI": (lambda text: text.encode("cp1252"), "UTF-8"),
    "decimal commas": (
        lambda text: re.sub(r"(?<=\d)\.(?=\d)", ",", text),
        "with a point|not valid JSON|bbox",
    ),
    "Excel": (lambda text: re.sub(r"(?<=\d) (?=\d)", ";", text), "separated by spaces"),
    "Word's quotes": (lambda text: re.sub('"([^"]*)"', "“\\1”", text), "not valid JSON"),
    "a trailing comma": (lambda text: text.replace("\n  }", ",\n  }"), "trailing comma"),
    "indented with tabs": (lambda text: text.replace("  ", "\t"), "tab"),
    "a blank first line": (lambda text: "\n" + text, "line 1: it is empty"),
}


@pytest.mark.parametrize("way", HARMLESS)
@pytest.mark.parametrize("path", FILES)
def test_the_result_is_the_same(path, way):
    write_project()
    text, read = FILES[path]
    expected = read()
    write(path, HARMLESS[way](text))
    assert read() == expected


@pytest.mark.parametrize("way", DOUBTFUL)
@pytest.mark.parametrize("path", FILES)
def test_the_result_is_the_same_or_the_cause_is_named(path, way):
    write_project()
    (text, read), (save, cause) = FILES[path], DOUBTFUL[way]
    expected = read()
    write(path, save(text))
    try:
        found = read()
    except InputError as error:
        assert path.rpartition("/")[2] in str(error) and re.search(cause, str(error)), error
    else:
        assert found == expected


@pytest.mark.parametrize("encoding", ["UTF-16", "windows-1252"])
def test_xml_may_declare_its_encoding(encoding):
    write_project()
    text, read = FILES[path := "voc/Annotations/a.xml"]
    expected = read()
    write(path, f'<?xml version="1.0" encoding="{encoding}"?>\r\n{text}'.encode(encoding))
    assert read() == expected
