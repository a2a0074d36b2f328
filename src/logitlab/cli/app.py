"""The `logitlab` command: its list of commands, and how errors and warnings reach the user."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from logitlab.cli import (
    checking,
    export,
    fitting,
    inference,
    inverse,
    maps,
    report,
    saved,
    selection,
    stands,
    studies,
    surveys,
    visits,
)
from logitlab.cli.outputs import ARGUMENTS
from logitlab.cli.spelling import tell
from logitlab.errors import LogitlabError, LogitlabWarning
from logitlab.version import __version__

app = App(
    name="logitlab",
    help="Logistic regression from a spreadsheet to a result you can defend.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
_COMMANDS: list[Any] = [
    report.report,
    fitting.fit,
    saved.from_coefficients,
    fitting.predict,
    export.export,
    checking.check,
    checking.validate,
    checking.importance,
    checking.smooths,
    saved.evaluate,
    inference.tests,
    inference.means,
    inference.contrasts,
    inference.effect,
    selection.compare,
    selection.select,
    selection.average,
    inverse.solve,
    inverse.boundary,
    stands.stand_metrics,
    visits.remeasurements,
    stands.calibrate,
    stands.project,
    surveys.abundance,
    maps.map_,
    fitting.example,
]
for _order, _command in enumerate(_COMMANDS):
    # A command is typed with hyphens, and answers to the library's spelling too.
    _spelling = _command.__name__.strip("_")
    app.command(_command, sort_key=_order, alias=_spelling if "_" in _spelling else None)
app.command(studies.balanced_sample, name="balance", sort_key=len(_COMMANDS))
_study = App(name="study", help="Run a whole study: balance, percent or methods.", sort_key=len(_COMMANDS))
app.command(_study)
_STUDIES: list[Any] = [studies.balance, studies.percent, studies.methods]
for _command in _STUDIES:
    _study.command(_command)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    tell("Warning", message.args[0] if isinstance(message, LogitlabWarning) else message)


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    with warnings.catch_warnings():
        warnings.simplefilter("default", LogitlabWarning)
        warnings.showwarning = _show_warning
        try:
            ARGUMENTS.set(tuple(arguments))
            app(list(arguments), exit_on_error=False, print_error=False)
            sys.stdout.flush()
        except LogitlabError as error:
            tell("Error", error)
            return 2
        except CycloptsError as error:
            tell("Error", f"{error}\nSee --help.")
            return 2
        except MemoryError:
            tell("Error", "There is not enough memory. Use fewer rows or terms, or a folder of Parquet files.")
            return 2
        except KeyboardInterrupt:
            return 130
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python complains again at exit.
            return 141
        except OSError as error:
            tell("Error", f"{error.strerror or error}. Check that there is room and permission to write the output.")
            return 2
    return 0


def main() -> None:
    # Importing makes objects by the hundred thousand and frees none, and at exit none needs collecting.
    gc.set_threshold(200_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
