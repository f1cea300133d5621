"""The `fourfold` command."""

import io
import sys
import traceback
from collections.abc import Sequence

from cyclopts import CycloptsError

from fourfold.cli.commands import app
from fourfold.cli.flags import DASH
from fourfold.cli.terminal import PipeConsole, closed_pipe_is_quiet, tell
from fourfold.cli.wording import COMMAND
from fourfold.errors import InputError, message_of

__all__ = ["main"]

CANNOT_EVALUATE = 2


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    tokens = [DASH if token == "-" else token for token in (sys.argv[1:] if arguments is None else arguments)]
    try:
        with closed_pipe_is_quiet():
            code = app(
                tokens, console=PipeConsole(), exit_on_error=False, print_error=False, result_action="return_value"
            )
            return code or 0
        return 0
    except CycloptsError as error:
        error.verbose = False
        tell("Error:", f"{error} See `{' '.join(['fourfold', *(error.command_chain or ())])} --help`.")
    except InputError as error:
        tell("Error:", COMMAND.of(message_of(error)))
    except Exception:
        # Python would exit with 1, which a pipeline would take for a model that failed its check.
        traceback.print_exc()
    return CANNOT_EVALUATE
