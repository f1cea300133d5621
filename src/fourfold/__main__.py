"""The command as a process of its own."""

import gc
import sys


def run() -> None:
    # Imports make many objects and no garbage. Searching those again and again would take a quarter of a short job.
    gc.set_threshold(200_000)
    from fourfold.cli import main, unused

    unused.hide("pandas", "hypothesis")
    code = main()
    gc.freeze()
    sys.exit(code)


if __name__ == "__main__":
    run()
