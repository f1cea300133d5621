"""The commands. Each loads an evaluation, calls one of its methods and prints the result.

What needs Polars is imported once a command runs, to keep --help quick.
"""

from fourfold.cli.commands import deciding, measuring, segments, watching, writing
from fourfold.cli.commands.shared import app

__all__ = ["app", "deciding", "measuring", "segments", "watching", "writing"]
