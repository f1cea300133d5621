"""The library's messages mention Python's arguments. The command's users need the flags."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fourfold.cli.advice import define, sql_name, sql_text
from fourfold.cli.terminal import tell
from fourfold.errors import InputError, Message, Wording, message_of

_SAME_NAME = (
    "label score by positive scale threshold thresholds inclusive weight frequency cluster model row_id missing level "
    "metric interval resamples seed reference maximize minimize require confident depth min_rows fdr digits direction "
    "bins strategy over fold against width contrast baseline focus prevalence proxy abstain difference power "
    "time centres min_cell"
)
_FLAGS = {name: "--" + name.replace("_", "-") for name in _SAME_NAME.split()} | {
    "columns": "--column",
    "ff.classes": "--classes",
    "ff.bands": "--bands",
    "metrics": "--metric",
    "rules": "--require",
    "slices": "--slice",
}


class _InFlags(Wording):
    def __init__(self, **renamed: str) -> None:
        super().__init__("command")
        self._flags = _FLAGS | renamed

    def option(self, spelling: str) -> str:
        name, _, value = spelling.strip("`").partition("=")
        if name not in self._flags:
            return spelling
        return self._flags[name] if value in ("", "True") else " ".join([self._flags[name], value.strip('"')])

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec != "confidence":
            return super().format_field(value, format_spec)
        name, positive = value
        score, flagging = sql_name(name), sql_text(positive) if isinstance(positive, str) else positive
        return define(name, f"CASE WHEN predicted = {flagging} THEN {score} ELSE 1 - {score} END")

    def warn(self, message: Message) -> None:
        tell("Warning:", self.of(message))


COMMAND = _InFlags()


@contextmanager
def calling(**flags: str) -> Iterator[None]:
    """For errors of a call in which these arguments have a flag that they lack elsewhere, or another one."""
    try:
        yield
    except InputError as error:
        raise InputError(_InFlags(**flags).of(message_of(error))) from None
