"""The built-in metrics by name, and the reading of lists of metrics and of rules."""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import polars as pl

from fourfold.counts.cells import CELLS
from fourfold.errors import InputError, refusal, suggestion
from fourfold.inputs.columns import entries
from fourfold.inputs.options import choice, number
from fourfold.metrics import calibration, loss, ranking, threshold
from fourfold.metrics.declaration import Metric, attainable, own_options, shared_options
from fourfold.metrics.derived import coverage, top_k_accuracy
from fourfold.metrics.families import Counts, declare_threshold

MetricLike: TypeAlias = str | Metric[...]
Metrics: TypeAlias = MetricLike | Sequence[MetricLike]
RuleLike: TypeAlias = str | tuple[MetricLike, Literal[">=", ">", "<=", "<"], float]
Rules: TypeAlias = RuleLike | Sequence[RuleLike]

BUILT_IN: dict[str, Metric[...]] = {
    name: value
    for module in (threshold, ranking, loss, calibration)
    for name, value in vars(module).items()
    if isinstance(value, Metric)
}
NAMED: dict[str, Metric[...]] = BUILT_IN | {"coverage": coverage, "top_k_accuracy": top_k_accuracy}
DEFAULTS_WITH_CLASSES = ("accuracy", "f1", "precision", "recall", "roc_auc", "average_precision", "log_loss", "brier")
DEFAULTS = (
    *("prevalence", "roc_auc", "average_precision", "log_loss", "brier"),
    *("accuracy", "precision", "recall", "specificity", "npv", "f1"),
)


_ALSO_KNOWN_AS = {
    "average_precision": ("ap", "prauc", "aucpr", "aupr", "auprc", "prcauc", "aucprc", "precisionrecallauc"),
    "roc_auc": ("auc", "auroc", "aucroc", "cindex", "cstatistic"),
    "log_loss": ("crossentropy", "nll", "neglogloss"),
    "mcc": ("matthewscorrcoef",),
    "flagged": ("alerts", "flags"),
}


def _count(name: str, cells: Sequence[str], **traits: Any) -> Metric[...]:
    def formula(c: Counts) -> pl.Expr:
        return pl.sum_horizontal(getattr(c, cell) for cell in cells)

    formula.__name__ = name
    return declare_threshold(best=None, bounds=(0, math.inf), **traits)(formula)


# A rule may bound these as well.
COUNTED_CELLS = {cell: (cell,) for cell in CELLS} | {"flagged": ("tp", "fp")}
COUNTS = {name: _count(name, cells, reads_label=name != "flagged") for name, cells in COUNTED_CELLS.items()}
# And these, which `check` reads from elsewhere. As metrics they only carry a name, a range and what they need.
FACTS = {
    name: _count(name, CELLS, needs="label", reads_label=name == "positives") for name in ("rows", "positives", "psi")
}


def parsed(entry: object, known: dict[str, Metric[...]] = NAMED) -> Metric[...]:
    metric = _from_text(entry, known) if isinstance(entry, str) else entry
    if not isinstance(metric, Metric):
        raise InputError(
            f'A metric is a name such as "recall", or a metric such as ff.recall, not {type(entry).__name__}. '
            "To set options, use ff.fbeta.with_options(beta=2)."
        )
    return metric


def resolve(entry: object, known: dict[str, Metric[...]] = NAMED) -> Metric[...]:
    """Return the metric that an entry stands for, ready to be computed in an evaluation."""
    own_options(metric := parsed(entry, known))
    for option in shared_options(metric):
        if option not in ("threshold", "inclusive", "value"):
            raise refusal(
                "In an evaluation {:option} holds for all metrics. Pass it to evaluate, not {}.", option, metric.name
            )
    return metric


def resolve_all(listed: object) -> list[Metric[...]]:
    metrics = [resolve(entry) for entry in entries(listed)]
    names = [metric.name for metric in metrics]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"Two metrics are named {repeated!r}. Drop one, or rename it with .alias().")
    return metrics


def _from_text(text: str, known: dict[str, Metric[...]]) -> Metric[...]:
    name, bracket, _ = (piece.strip() for piece in text.partition("("))
    if name not in known:
        raise InputError(f"There is no metric named {name!r}. {suggestion(_meant(name), known)}")
    if not bracket:
        return known[name]
    try:
        call = ast.parse(text.strip(), mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name) or call.args:
            raise ValueError
        options = {str(each.arg): _literal(each.value) for each in call.keywords}
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise InputError(f'Cannot read the metric {text!r}. Write its options by name: "fbeta(beta=2)".') from None
    return known[name].with_options(**options)


def _meant(name: str) -> str:
    """The nearest spelling can be another metric altogether: `pr_auc` is one letter from `roc_auc`."""
    letters = re.sub(r"[^a-z]", "", name.lower())
    return next((ours for ours, others in _ALSO_KNOWN_AS.items() if letters in others), name)


def _literal(node: ast.expr) -> Any:
    """A bare word is a column's name; all else must be a plain value. Nothing is run."""
    return node.id if isinstance(node, ast.Name) else ast.literal_eval(node)


_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    ">=": operator.ge,
    ">": operator.gt,
    "<=": operator.le,
    "<": operator.lt,
}
_RULE = re.compile(r"(?P<metric>.+?)(?P<sign>[<>]=?)(?P<bound>[^<>=]+)", re.DOTALL)


_CONTRAST = re.compile(r"(change|ratio|gap)\s*\((.*)\)", re.DOTALL)


@dataclass(frozen=True)
class Rule:
    metric: Metric[...]
    sign: str
    bound: float
    # The metric's "value", its "change" from the baseline model, its "ratio" or "gap" to the highest segment; a fact.
    kind: str = "value"

    @property
    def name(self) -> str:
        return self.metric.name if self.kind in ("value", *FACTS) else f"{self.kind}({self.metric.name})"

    def __str__(self) -> str:
        return f"{self.name} {self.sign} {repr(self.bound).removesuffix('.0')}"

    @property
    def is_floor(self) -> bool:
        return self.sign.startswith(">")

    def require_attainable(self, of_difference: bool = False) -> None:
        """A rule such as "fpr <= 5", meant as a percentage, would pass every model."""
        (low, high), what = attainable(self.metric), self.name
        if self.kind == "change" or (of_difference and self.kind == "value"):
            low, high = low - high, high - low
            what = f"a difference in {what}" if self.kind == "value" else what
        elif self.kind in ("ratio", "gap"):
            low, high = 0, 1 if self.kind == "ratio" else high - low
        if not low <= self.bound <= high:
            raise InputError(
                f"The rule {str(self)!r} decides nothing, as {what} lies in [{low:g}, {high:g}]. "
                "Give a bound in that range; 5% is 0.05."
            )

    def holds(self, value: Any) -> Any:
        """Judge an expression or an array. A value that equals the bound but for rounding counts as equal."""
        slack = 1e-12 * abs(self.bound) * (1 if self.sign in (">", "<=") else -1)
        return _COMPARISONS[self.sign](value, self.bound + slack)


def parse_rules(rules: object) -> list[Rule]:
    is_one = isinstance(rules, tuple) and len(rules) == 3 and not isinstance(rules[2], str | tuple)
    listed: Iterable[object] = [rules] if is_one else entries(rules)
    return [_rule(entry) for entry in listed]


def _rule(entry: object) -> Rule:
    unreadable = InputError(f'Cannot read the rule {entry!r}. Write it as "precision >= 0.9", with >=, >, <= or <.')
    if isinstance(entry, str) and (found := _RULE.fullmatch(entry.replace("≥", ">=").replace("≤", "<="))):
        try:
            entry = (found["metric"], found["sign"], float(found["bound"]))
        except ValueError:
            raise unreadable from None
    if not isinstance(entry, tuple) or len(entry) != 3:
        raise unreadable
    metric, sign, bound = entry
    if isinstance(metric, str) and re.search(r"[<>]=? *[-\d.]+\W*(and\b|&|,)", metric):
        raise InputError('Give each rule on its own, in a list such as ["recall >= 0.8", "flagged <= 300"].')
    sign, bound, kind = choice("sign", sign, tuple(_COMPARISONS)), number("bound", bound), "value"
    if isinstance(metric, str) and metric.strip() in FACTS:
        return Rule(FACTS[metric.strip()], sign, bound, metric.strip())
    if isinstance(metric, str) and (found := _CONTRAST.fullmatch(metric.strip())):
        kind, metric = found.groups()
        if _CONTRAST.fullmatch(metric.strip()) or metric.strip() in ("", *FACTS):
            raise InputError(f'{kind}() takes one metric, as in "{kind}(recall)"; not {metric.strip()!r}.')
    return Rule(resolve(metric, NAMED | COUNTS), sign, bound, kind)
