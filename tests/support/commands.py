"""Run the command line as a user would."""

import json

from click.testing import CliRunner

from trteval.cli import main


def cli(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


def cli_json(*arguments):
    result = cli(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def refusal(*arguments):
    """The message of a command that must exit 2 with an error of trteval's own."""
    result = cli(*arguments)
    assert result.exit_code == 2, result.output
    assert result.stdout == ""
    assert "unexpected" not in result.stderr and "Traceback" not in result.stderr, result.stderr
    return result.stderr


def mentions(text, *facts):
    """Tests check the kind of a cause and the facts that it names, so that wording can change."""
    return all(fact in " ".join(text.split()) for fact in facts)
