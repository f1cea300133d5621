"""The library's messages name Python arguments. The command's users need the flags."""

import re

_SAME_NAME = (
    "label score by positive scale threshold thresholds inclusive weight frequency cluster model row_id missing level "
    "metric interval resamples seed reference maximize minimize require confident depth min_rows fdr digits"
)
_FLAGS = {name: "--" + name.replace("_", "-") for name in _SAME_NAME.split()} | {
    "bins": "--bands",
    "metrics": "--metric",
    "rules": "--require",
    "slices": "--slice",
}
_ARGUMENT = "|".join(_FLAGS)
# Messages quote users' text with repr. An apostrophe within a word opens no quote.
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_PYTHON = re.compile(
    rf"""{_QUOTED}
    | (?P<expression> label=pl\.col\((?:{_QUOTED}|\.\.\.)\)\ ==\ (?:{_QUOTED}|\.\.\.|-?\w+) )
    | \bff\.(?P<metric>\w+)\.with_options(?P<options>\(.*?\))
    | (?P<bands> `?\bff\.bands\b(?:\(.*?\))?`? )
    | `(?P<bare>{_ARGUMENT})`
    | `?\b(?P<name>{_ARGUMENT})=(?P<value>{_QUOTED}|\.\.\.|-?\w+(?:\.\d+)?)?`?""",
    re.VERBOSE,
)


def in_flags(message: str) -> str:
    """Reword a message for the command line. Quoted text is the user's own, and is left alone.

    >>> print(in_flags('''Score 'scale="x"' holds 3. For a ranking score pass scale="raw".'''))
    Score 'scale="x"' holds 3. For a ranking score pass --scale raw.
    """
    return _PYTHON.sub(_reworded, message)


def _reworded(match: re.Match[str]) -> str:
    if match["expression"]:
        return "a --label column of two classes"
    if match["metric"]:
        return f'"{match["metric"]}{match["options"]}"'
    if match["bands"]:
        return "--bands"
    flag = _FLAGS.get(match["name"] or match["bare"])
    if flag is None:
        return match[0]
    value = match["value"]
    if value in (None, "...", "True"):
        return flag
    if value == "False":
        return flag.replace("--", "--no-")
    if value == "None":
        return f"{flag} none"
    word = re.fullmatch(r"""["'](\w+)["']""", value)
    return f"{flag} {word[1] if word else value}"
