"""`functools.cached_property` as it is from Python 3.12 on."""

import functools
import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    def cached_property(method: Callable[[Any], Any]) -> Any:
        # In 3.11, all instances share a lock. Two threads that enter two such properties in opposite order deadlock.
        cached = functools.cached_property(method)
        cached.lock = nullcontext()
        return cached
