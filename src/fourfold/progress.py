"""A line that shows a long call is at work, on a terminal or in a notebook. It is gone when the call ends."""

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

Item = TypeVar("Item")
PATIENCE, _TICK = 2.0, 0.5
# Only the outermost call shows a line. Those within it may say how far they are.
_SHOWING, _DETAIL = threading.Lock(), [""]


@contextmanager
def progress(activity: str, at_once: bool = False) -> Iterator[None]:
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (is_watched and _SHOWING.acquire(blocking=False)):
        yield
        return
    done = threading.Event()
    ticker = threading.Thread(target=_show, args=(activity, 0 if at_once else PATIENCE, done), daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
        _DETAIL[0] = ""
        _SHOWING.release()


def _show(activity: str, patience: float, done: threading.Event) -> None:
    start, width = time.monotonic(), 0
    is_over = bool(patience) and done.wait(patience)
    while not is_over:
        line = f"{activity}{_DETAIL[0]}, {time.monotonic() - start:.0f} s"
        _write(line.ljust(width := max(width, len(line))))
        is_over = done.wait(_TICK)
    if width:
        _write(" " * width)


def _write(line: str) -> None:
    # With the cursor back at the start, a warning overwrites the line.
    with suppress(OSError, ValueError):
        print(line, end="\r", file=sys.stderr, flush=True)


def tracked(items: Sequence[Item], activity: str) -> Iterator[Item]:
    for done, item in enumerate(items):
        _DETAIL[0] = f": {activity} {done / len(items):.0%}"
        yield item
    _DETAIL[0] = ""
