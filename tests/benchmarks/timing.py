"""Time a job in a process of its own, so that no tool inherits another's memory. Memory is read from Linux's /proc."""

import multiprocessing
import re
import time
from dataclasses import dataclass
from pathlib import Path

_REPEAT_FOR_SECONDS = 3
# A tool that swallows the machine's memory is stopped before the machine is.
MOST_GB = 12


class StoppedError(Exception):
    """The job took too long or too much memory."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    # The first run also pays for imports, and for pages that the system has yet to hand out.
    first_seconds: float
    # The peak while the job ran, and what the process held just before: the imports and the data.
    peak_mb: float
    before_mb: float
    answer: object

    @property
    def added_mb(self):
        return self.peak_mb - self.before_mb


def _megabytes(field, process="self"):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[1]) / 1024


def _run(pipe, prepare, arguments, runs):
    job = prepare(*arguments)
    # The allocator returns freed pages after a while; those must not hide the job's own.
    time.sleep(1)
    Path("/proc/self/clear_refs").write_text("5")
    before, times, peak = _megabytes("VmRSS"), [], None
    while len(times) < runs or sum(times) < _REPEAT_FOR_SECONDS:
        if len(times) < runs:
            pipe.send("starting a run")
        start = time.perf_counter()
        answer = job()
        times.append(time.perf_counter() - start)
        peak = peak or _megabytes("VmHWM")
    pipe.send(Timing(min(times), times[0], peak, before, answer))


def _receive(pipe, process, patience):
    start = time.monotonic()
    while not pipe.poll(0.1):
        if _megabytes("VmRSS", process.pid) > MOST_GB * 1024:
            raise StoppedError(f"> {MOST_GB} GB")
        if time.monotonic() - start > patience:
            raise StoppedError(f"> {patience} s")
    return pipe.recv()


def timed(prepare, *arguments, runs=3, patience=600):
    """The best time of `prepare(*arguments)()`, over at least `runs` runs and three seconds."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_run, args=(theirs, prepare, arguments, runs))
    process.start()
    theirs.close()
    try:
        message = _receive(ours, process, patience=600)
        while not isinstance(message, Timing):
            message = _receive(ours, process, patience)
        return message
    finally:
        process.kill()
        process.join()
