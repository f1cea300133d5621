"""The `fourfold` command."""

import io
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from cyclopts import CycloptsError

from fourfold.cli.commands import app
from fourfold.cli.flags import DASH
from fourfold.cli.terminal import PipeConsole, standard_error, tell
from fourfold.cli.wording import COMMAND
from fourfold.errors import InputError, message_of

__all__ = ["main"]

CANNOT_EVALUATE = 2


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit code."""
    if sys.stderr is None:
        sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    tokens = [DASH if token == "-" else token for token in (sys.argv[1:] if arguments is None else arguments)]
    try:
        code = app(tokens, console=PipeConsole(), exit_on_error=False, print_error=False, result_action="return_value")
        return code or 0
    except CycloptsError as error:
        error.verbose = False
        tell("Error:", f"{error} See `{' '.join(['fourfold', *(error.command_chain or ())])} --help`.")
    except InputError as error:
        tell("Error:", COMMAND.of(message_of(error)))
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        # Python would exit with 1, the code of a failed rule. A panic in Polars is not an `Exception`.
        _tell_of_fault(error)
    finally:
        # A warning that could not be written is still in the buffer.
        with standard_error():
            pass
    return CANNOT_EVALUATE


def _tell_of_fault(error: BaseException) -> None:
    cause = str(error).partition("\n")[0][:300]
    tell("Error:", f"Unexpected {type(error).__name__}: {cause} (set FOURFOLD_TRACEBACK=1 to see the traceback).")
    if os.environ.get("FOURFOLD_TRACEBACK") == "1":
        with standard_error():
            traceback.print_exception(error)
