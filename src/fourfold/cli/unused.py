"""Libraries that the command's process treats as not installed.

pandera loads pandas and Hypothesis wherever it finds them, for features that the command never uses. That would double
the time of a short job.
"""

import sys

_hidden: set[str] = set()


class _Finder:
    def find_spec(self, name: str, *_: object) -> None:
        if name in _hidden:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def hide(*names: str) -> None:
    _hidden.update(names)
    sys.meta_path.insert(0, _Finder())


def reveal(name: str) -> None:
    _hidden.discard(name)
