"""The Vega bundle, which is built once and kept in the user's cache folder.

Building it takes two seconds and holds Python's lock, so another process does it meanwhile.
"""

import subprocess
import sys
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib.metadata import version as version_of

import altair as alt
import vl_convert
from platformdirs import user_cache_path

from fourfold.writing import replacing

_BUILD = (
    "import sys, vl_convert; sys.stdout.buffer.write(vl_convert.javascript_bundle(vl_version=sys.argv[1]).encode())"
)


@cache
def vega_bundle() -> Future[str]:
    """The first call starts the work."""
    worker = ThreadPoolExecutor(1)
    bundle = worker.submit(_kept_or_built)
    worker.shutdown(wait=False)
    return bundle


def _kept_or_built() -> str:
    wanted, known = ".".join(alt.VEGALITE_VERSION.split(".")[:2]), vl_convert.get_vegalite_versions()
    version = wanted if wanted in known else known[-1]
    name = f"vega-lite-{version}-by-{version_of('vl-convert-python')}.js.z"
    kept = user_cache_path("fourfold", appauthor=False) / name
    # Its checksum shows any damage.
    with suppress(OSError, zlib.error):
        return zlib.decompress(kept.read_bytes()).decode()
    bundle = _built(version)
    with suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        with replacing(kept) as file:
            file.write(zlib.compress(bundle.encode()))
    return bundle


def _built(version: str) -> str:
    # Where Python is embedded or frozen, its executable is not an interpreter.
    if sys.executable and not getattr(sys, "frozen", False):
        with suppress(OSError, subprocess.SubprocessError):
            # -P keeps the working folder off the import path.
            command = [sys.executable, "-P", "-c", _BUILD, version]
            built = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=60)
            if built.stdout.rstrip().endswith(b";"):
                return built.stdout.decode()
    return vl_convert.javascript_bundle(vl_version=version)  # type: ignore[call-arg]
