"""What fourfold tells its users: messages as data, and the one error that bad input raises."""

import sys
import traceback
import warnings
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import takewhile
from string import Formatter
from typing import Any, Self


@dataclass(frozen=True)
class Message:
    """A template with its values, in order or by name, to be worded for whoever reads it.

    Any other field mentions an option, as Python spells it: {`by`}, {`positive=`} or {scale="raw"}.
    A value that is itself an option's name has the format `option`.

    >>> str(say('{:option} holds {!r}. Pass {scale="raw"}.', "score", 3))
    '`score` holds 3. Pass scale="raw".'
    """

    template: str
    values: Sequence[Any] = ()
    arguments: Mapping[str, Any] = field(default_factory=dict)
    # By the name of a wording, the template for readers who need other advice altogether.
    variants: Mapping[str, str] = field(default_factory=dict)

    def otherwise(self, **variants: str) -> Self:
        return replace(self, variants=variants)

    def __str__(self) -> str:
        return PYTHON.of(self)


def say(template: str, /, *values: object, **arguments: object) -> Message:
    return Message(template, values, arguments)


class Wording(Formatter):
    """Words messages for one kind of reader, with options as Python spells them unless a subclass knows better."""

    def __init__(self, name: str) -> None:
        self.name = name

    def of(self, message: str | Message) -> str:
        if isinstance(message, str):
            return message
        return self.vformat(message.variants.get(self.name, message.template), message.values, message.arguments)

    def option(self, spelling: str) -> str:
        return spelling

    def warn(self, message: Message) -> None:
        """The warning names the user's own line."""
        frames = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
        ours = sum(1 for _ in takewhile(lambda module: module.startswith(("fourfold.", "contextlib")), frames))
        warnings.warn(self.of(message), stacklevel=ours + 1)

    def get_field(self, name: str, values: Sequence[Any], arguments: Mapping[str, Any]) -> Any:
        is_value = name.isidentifier() or name.isdigit()
        return super().get_field(name, values, arguments) if is_value else (self.option(name), name)

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec == "option":
            return self.option(f"`{value}`")
        return self.of(value) if isinstance(value, Message) else format(value, format_spec)


PYTHON = Wording("python")
# So that a rebuilt error finds its message again.
_LATEST: deque[tuple[str, Message]] = deque(maxlen=16)


class InputError(ValueError):
    """The data or an argument cannot be evaluated. The message names the cause and the fix."""

    __module__ = "fourfold"
    _message: str | Message

    def __init__(self, message: str | Message) -> None:
        # Polars rebuilds an error raised inside a query from its text, and appends our internal expression to it.
        text = str(message).partition("\n\nThis error occurred in the following expression")[0]
        if isinstance(message, Message):
            _LATEST.append((text, message))
        self._message = dict(_LATEST.copy()).get(text, text)
        super().__init__(text)


def refusal(template: str, /, *values: object, **arguments: object) -> InputError:
    return InputError(Message(template, values, arguments))


def message_of(error: InputError) -> str | Message:
    return error._message


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values, and count the rest."""
    every = [repr(value) for value in values]
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """Point to the known name nearest to a mistyped one, or else list them."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), by_folded, n=1)
    return f"Did you mean {by_folded[nearest[0]]!r}?" if nearest else f"Choose from {listing(by_folded.values(), 20)}."
