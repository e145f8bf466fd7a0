"""The command line: thin verbs, and the one place where errors become messages and exit codes."""

import os
import sys
import traceback

import click

import trteval
from trteval.cli import accuracy, judging, preparing
from trteval.cli.running import COULD_NOT_RUN, INTERRUPTED
from trteval.errors import describe_failure
from trteval.system.text import printable


class _Verbs(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except KeyboardInterrupt:
            click.echo("Interrupted. Nothing half-written is left.", err=True)
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            # The reader has gone. click would exit with 1, which means a failed limit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except Exception as error:
            if ctx.params["debug"]:
                traceback.print_exc()
            _complain(describe_failure(error))
        ctx.exit(COULD_NOT_RUN)


def _complain(message: str) -> None:
    lines = "\n  ".join(map(printable, message.split("\n")))
    click.echo(f"{click.style('Error:', fg='red', bold=True)} {lines}", err=True)


@click.group(cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(trteval.__version__, prog_name="trteval")
@click.option(
    "--debug", is_flag=True, help="Show the traceback of an error, also in a child process."
)
def main(debug: bool) -> None:
    """Measure the accuracy of a YOLOv5 export exactly. Start with `trteval demo`.

    Results go to stdout, progress and warnings to stderr. The exit code is 0 when the job is done,
    1 when a check failed, 2 when it could not run, and 3 when a verdict is inconclusive.
    """


for _verb in (
    *(accuracy.demo, accuracy.evaluate, accuracy.score),
    *(preparing.calibrate, preparing.quantize, preparing.check),
    *(judging.compare, judging.bench, judging.accept, judging.report),
    *(preparing.build, preparing.doctor),
):
    main.add_command(_verb)
