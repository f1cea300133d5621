"""From ordinary SQL to the text that makes Polars compute the same. DuckDB is the reference.

The parser follows only arithmetic, calls and brackets. All other words pass through, for Polars to judge.
"""

import re
from collections.abc import Callable, Sequence

import polars as pl

from fourfold.errors import InputError
from fourfold.inputs.unstable import WIDE_INTEGER

# A column that holds 1.0 in every row.
ONES = "fourfold:ones"

_QUOTED_NAME = r'"(?:[^"]|"")*"|`[^`]*`'
_NAME = rf"{_QUOTED_NAME}|[^\W\d][\w$#@]*"
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?!\w)"
_TEXT = r"[eEnNxX]?'(?:[^']|'')*'"
_DATE = r"(\d{4})([-/])(\d\d?)\2(\d\d?)(?![\d.])"
_TOKEN = rf"--[^\n]*|/\*[\s\S]*?\*/|{_TEXT}|{_NAME}|{_DATE}|{_NUMBER}|\w+|::|//|->>?|\#>>?|[<>=!~|&^@]+(?:(?<=~)\*)?|\S"
_KEYWORDS = re.compile(
    r"AND|OR|XOR|NOT|IS|IN|BETWEEN|I?LIKE|RLIKE|REGEXP|WHEN|THEN|ELSE|ANY|ALL|DISTINCT|FROM|FOR|BY|WHERE", re.IGNORECASE
)
_ENTRY = r"\[-?\d+\]"
_CLOSERS = (")", "]", ",", "END", "AS", "")
_LOG_BASES = {"LOG2": "2", "LOG10": "10"}
# A longer decimal was copied from a double, and must come back as that double.
_EXACT_DIGITS = 15
_SPLITTER = 2**27 + 1


class DialectError(InputError):
    """Its message goes on from the name of the flag."""


def translated(text: str, rows: pl.LazyFrame | None = None) -> str:
    """`rows` holds the columns and `ONES`. Without them the result serves only to tell which columns are used.

    >>> translated("out.p > ll[2][1] + q[1]")
    '"out.p" > "ll[2][1]" + (q)[1]'
    """
    return _Translator(text, rows).whole()


class _Translator:
    """Recursive descent. Each method takes the tokens of one construct and returns its SQL."""

    def __init__(self, text: str, rows: pl.LazyFrame | None) -> None:
        tokens = (match[0] for match in re.finditer(_TOKEN, text))
        self.tokens = [token for token in tokens if not token.startswith(("--", "/*"))]
        self.rows = rows

    def whole(self) -> str:
        sql = self.expression()
        if self.tokens:
            raise pl.exceptions.SQLSyntaxError(self.peek())
        dtype = self.dtype(sql)
        return _double(sql) if isinstance(dtype, pl.Decimal) and dtype.scale else sql

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[ahead].upper() if ahead < len(self.tokens) else ""

    def take(self, *expected: str) -> str:
        if not self.tokens or (expected and self.peek() not in expected):
            raise pl.exceptions.SQLSyntaxError(self.peek())
        return self.tokens.pop(0)

    def dtype(self, sql: str) -> pl.DataType:
        """Null for what is no value on its own, such as a keyword."""
        try:
            return pl.Null() if self.rows is None else self.rows.select(pl.sql_expr(sql)).collect_schema().dtypes()[0]
        except pl.exceptions.PolarsError:
            return pl.Null()

    def expression(self, *, in_brackets: bool = False) -> str:
        """Values, and the comparisons and keywords between them."""
        parts: list[tuple[str, bool]] = []
        # Where a value is due, `end` is a column.
        while self.peek() not in _CLOSERS or (self.peek() == "END" and not (parts and _is_complete(*parts[-1]))):
            if self.peek() in ("IN", "ANY", "ALL") and self.peek(1) == "(":
                parts.append((f"{self.take()} ({', '.join(self.listed('(', ')'))})", False))
            elif _KEYWORDS.fullmatch(self.peek()) or not re.match(r"""[\w'"`.(\[+-]""", self.peek().replace("->", ">")):
                parts.append((self.take(), False))
            else:
                parts.append((self.chain(("+", "-"), lambda: self.chain(("*", "/", "//", "%"), self.signed)), True))
        # NaN carries through arithmetic as a missing value does, and each check for it doubles the work.
        if in_brackets and len(parts) == 1:
            return parts[0][0]
        return " ".join(self.checked(sql) if is_value else sql for sql, is_value in parts)

    def checked(self, sql: str) -> str:
        """NaN, which to Polars is the greatest number, becomes missing. An integer that overflows is an error."""
        if re.fullmatch(rf"[-+ ]*{_NUMBER}|{_NAME}", sql):
            return sql
        dtype = self.dtype(sql)
        if dtype.is_float():
            return f"NULLIF({sql}, CAST('NaN' AS DOUBLE))"
        return f"CAST({sql} AS BIGINT)" if dtype == WIDE_INTEGER else sql

    def listed(self, opening: str, closing: str) -> list[str]:
        self.take(opening)
        entries = [self.expression()]
        while self.take(",", closing) == ",":
            entries.append(self.expression())
        return entries

    def chain(self, operators: Sequence[str], operand: Callable[[], str]) -> str:
        sql = operand()
        while self.peek() in operators:
            sql = self.arithmetic(sql, self.take(), operand())
        return sql

    def arithmetic(self, left: str, operator: str, right: str) -> str:
        dtypes = self.dtype(left), self.dtype(right)
        if not all(dtype.is_numeric() or dtype == pl.Boolean for dtype in dtypes):
            return f"{left} {operator} {right}"
        if operator == "/":
            return _quotient(left if dtypes[0] == pl.Float64 else _double(left), right)
        are_whole = all(dtype.is_integer() or dtype == pl.Boolean for dtype in dtypes)
        if operator == "//" and not are_whole:
            raise DialectError("uses // on fractions, where databases differ. Write FLOOR(a / b) or a / b.")
        is_widened = are_whole and operator in ("+", "-", "*") and dtypes[0] != WIDE_INTEGER
        return f"{_wide(left) if is_widened else left} {operator} {right}"

    def signed(self) -> str:
        if self.peek() in ("+", "-"):
            sign, sql = self.take(), self.signed()
            return f"{sign} {_wide(sql) if self.dtype(sql).is_unsigned_integer() else sql}"
        sql = self.atom()
        while self.peek() in ("[", ".", "::"):
            if self.peek() == "[":
                sql = f"({sql})[{', '.join(self.listed('[', ']'))}]"
            elif self.take() == ".":
                sql = f"({sql}).{self.take()}"
            else:
                sql = self.cast("CAST", sql, self.type_name())
        return sql

    def atom(self) -> str:
        if self.peek() == "[":
            return f"[{', '.join(self.listed('[', ']'))}]"
        token = self.take()
        word = token.upper()
        if word == "SELECT":
            raise DialectError("takes an expression, such as p > 0.5, and no SELECT.")
        if date := re.fullmatch(_DATE, token):
            written = f"DATE '{date[1]}-{date[3]:0>2}-{date[4]:0>2}'"
            raise DialectError(f"holds {token}, which in SQL is arithmetic and no date. Write {written}.")
        if token == "(":
            entries = [self.expression(in_brackets=True)]
            while self.take(",", ")") == ",":
                entries.append(self.expression())
            return f"({', '.join(entries)})"
        if word == "CASE":
            return f"CASE {self.expression()} {self.take('END')}"
        if word == "INTERVAL" and re.fullmatch(f"{_TEXT}|{_NUMBER}", self.peek()):
            amount = self.take()
            has_unit = re.fullmatch(r"(YEAR|QUARTER|MONTH|WEEK|DAY|HOUR|MINUTE|\w*SECOND)S?", self.peek())
            return f"INTERVAL {amount} {self.take() if has_unit else ''}"
        if word in ("DATE", "TIME", "TIMESTAMP", "DATETIME") and self.peek().startswith("'"):
            return f"{token} {self.take()}"
        if word == "ARRAY" and self.peek() == "[":
            return token + self.atom()
        if re.fullmatch(_NAME, token):
            return self.call(word) if self.peek() == "(" else self.column(token)
        return f"{token}e0" if re.fullmatch(r"\d*\.\d*", token) and len(token) > _EXACT_DIGITS + 1 else token

    def column(self, token: str) -> str:
        """A path into nested data is the name of a column, which the readers find. One last entry is a vector's."""
        name, start = _unquoted(token), len(self.tokens)
        while True:
            if self.peek() == "." and re.fullmatch(_NAME, self.peek(1)):
                name += self.take() + _unquoted(self.take())
            elif entry := re.match(_ENTRY if name.endswith("]") else rf"{_ENTRY}(?=\.|{_ENTRY})", "".join(self.tokens)):
                name += entry[0]
                del self.tokens[: self.tokens.index("]") + 1]
            else:
                return token if len(self.tokens) == start else '"' + name.replace('"', '""') + '"'

    def call(self, name: str) -> str:
        if name in ("CAST", "TRY_CAST"):
            self.take("(")
            value, _, type_name, _ = self.expression(), self.take("AS"), self.type_name(), self.take(")")
            return self.cast(name, value, type_name)
        sql = self.function(name, self.listed("(", ")"))
        while self.peek() in ("FILTER", "OVER") and self.peek(1) == "(":
            sql += f" {self.take()} ({', '.join(self.listed('(', ')'))})"
        return sql

    def function(self, name: str, arguments: list[str]) -> str:
        match name, arguments:
            case "LOG", [base, value]:
                return _logarithm(base, value)
            case "LOG", [_]:
                raise DialectError("uses LOG without a base, where databases differ. Write LN(x) or LOG10(x).")
            case (("LOG2" | "LOG10"), [value]):
                return _logarithm(_LOG_BASES[name], value)
            case (("POW" | "POWER"), [base, exponent]):
                return f"POWER({_double(base)}, {_double(exponent)})"
            case (("MOD" | "DIV"), [left, right]):
                return f"({self.arithmetic(f'({left})', '%' if name == 'MOD' else '//', f'({right})')})"
            case "ROUND", [value, *digits] if self.dtype(value).is_float():
                return _rounded(value, f"POWER(1e1, {_double(digits[0] if digits else '0')})")
        return f"{name}({', '.join(arguments)})"

    def type_name(self) -> str:
        name = self.take()
        while self.peek() in ("PRECISION", "UNSIGNED", "VARYING", "WITH", "WITHOUT", "TIME", "ZONE"):
            name += f" {self.take()}"
        if self.peek() == "(":
            name += f"({', '.join(self.listed('(', ')'))})"
        while (self.peek(), self.peek(1)) == ("[", "]"):
            name += self.take() + self.take()
        return name

    def cast(self, function: str, value: str, type_name: str) -> str:
        sql = f"{function}({value} AS {type_name})"
        source, target = self.dtype(value), self.dtype(sql)
        if source.is_temporal() and target.is_numeric():
            raise DialectError("casts a date or a duration to a number. Write EXTRACT(EPOCH FROM day) for its seconds.")
        if target.is_integer() and (source.is_float() or source.is_decimal()) and self.has_fractions(value):
            raise DialectError(
                f"casts fractions to {type_name}, which some databases round and others cut off. "
                "Put ROUND(), FLOOR() or TRUNC() around the value."
            )
        return sql

    def has_fractions(self, sql: str) -> bool:
        # Outside the CASE that guards it, a cast may fail.
        is_fraction = pl.sql_expr(re.sub(r"\bCAST\(", "TRY_CAST(", f"({sql}) % 1 <> 0"))
        return self.rows is not None and self.rows.select(is_fraction.any()).collect().item()


def _is_complete(sql: str, is_value: bool) -> bool:
    return is_value or sql.endswith(")")


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith(('"', "`")) else name


def _double(sql: str) -> str:
    return f"CAST({sql} AS DOUBLE)"


def _wide(sql: str) -> str:
    """Polars lets integers wrap round."""
    return f"CAST({sql} AS HUGEINT)"


def _quotient(dividend: str, divisor: str) -> str:
    """Polars multiplies by the reciprocal of a divisor that is no column, so that 70 / 100 would exceed 0.7."""
    return f'{dividend} / ({_double(divisor)} * "{ONES}")'


def _logarithm(base: str, value: str) -> str:
    """A quotient of logarithms can fall just short of a whole number, as it does for LOG10(1000)."""
    quotient = _quotient(f"LN({_double(value)})", f"LN({_double(base)})")
    is_power = f"POWER({_double(base)}, ROUND({quotient})) = {_double(value)}"
    return f"CASE WHEN {is_power} THEN ROUND({quotient}) ELSE {quotient} END"


def _rounded(value: str, scale: str) -> str:
    """Halves go away from zero, where Polars rounds them to the even number."""
    size = f"ABS({value})"
    scaled = f"{size} * {scale}"
    # The double 0.175 is a little less, yet times 100 gives 17.5. Dekker's exact product tells such a false half.
    high = f"({size} * {_SPLITTER} - ({size} * {_SPLITTER} - {size}))"
    error = f"{high} * {scale} - {scaled} + ({size} - {high}) * {scale}"
    nearest = f"CASE WHEN {scaled} % 1 = 0.5 THEN FLOOR({scaled}) + ({error} >= 0) ELSE ROUND({scaled}) END"
    return f"(SIGN({value}) * {_quotient(nearest, scale)})"
