"""Time fourfold. Run it on a quiet Linux machine."""

import argparse
from importlib.metadata import version

from tests.benchmarks import peers, scale
from tests.benchmarks.tools import TOOLS

if __name__ == "__main__":
    suites = ["peers", *scale.SUITES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(suites)}; by default all")
    parser.add_argument("--job", action="append", choices=peers.JOBS, help="only this job of the peers suite")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    options = parser.parse_args()
    print(", ".join(f"{name} {version(name)}" for name in (*TOOLS, "polars", "numpy")))
    for suite in options.suites or suites:
        if suite == "peers":
            peers.run(options.job or peers.JOBS, ["fourfold"] if options.alone else TOOLS)
        else:
            scale.SUITES[suite]()
