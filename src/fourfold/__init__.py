"""Evaluate classifiers on a table of predictions. Only the names in `__all__` are public."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fourfold.metrics.calibration import *  # noqa: F403
    from fourfold.metrics.loss import *  # noqa: F403
    from fourfold.metrics.ranking import *  # noqa: F403
    from fourfold.metrics.threshold import *  # noqa: F403
    from fourfold.public import *  # noqa: F403

    __version__: str
else:
    # Names load on first use, so that `fourfold --help` does not wait for Polars.
    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("fourfold")
        if find_spec(f"fourfold.{name}"):
            # `from fourfold import tuning` asks here first, and must not load all the rest.
            return import_module(f"fourfold.{name}")
        found = vars(import_module("fourfold.public")) | import_module("fourfold.metrics.catalog").BUILT_IN
        public = {key: value for key, value in found.items() if not key.startswith("_")}
        globals().update(public, __all__=sorted(public))
        if name not in globals():
            raise AttributeError(f"module 'fourfold' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return __getattr__("__all__")
