"""Flags for a message to suggest, written so that they can be pasted into a shell."""

import re
import shlex

# Columns are often named so, and SQL would take them for its own words.
_RESERVED = ("case", "default", "end", "false", "from", "group", "in", "interval", "is", "not", "null", "order", "true")


def sql_name(name: str) -> str:
    plain = re.fullmatch(r"[A-Za-z_]\w*", name) and name.lower() not in _RESERVED
    return name if plain else '"' + name.replace('"', '""') + '"'


def sql_text(value: object) -> str:
    return "'" + str(value).strip().replace("'", "''") + "'"


def flag(name: str, value: str) -> str:
    """Double quotes read best around SQL, but a shell acts on a few characters within them.

    >>> print(flag("--where", "y <> 'pending'"), flag("--where", '"a b" > 0'), flag("--flagged", "deny"))
    --where "y <> 'pending'" --where '"a b" > 0' --flagged deny
    """
    quoted = shlex.quote(value)
    return f"{name} " + (quoted if quoted == value or re.search(r'["$`\\!]', value) else f'"{value}"')


def define(name: str, sql: str) -> str:
    return flag("--define", f"{sql_name(name)} = {sql}")
