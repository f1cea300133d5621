"""What every section starts from: the rows, what was asked for, and the tables that several sections show."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from operator import call
from typing import Any

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.charts import frames, outlines
from fourfold.charts.labels import label_of
from fourfold.charts.text import visible
from fourfold.data.dataset import Dataset
from fourfold.data.sample import SCORE
from fourfold.errors import InputError, Message, Wording
from fourfold.inference.notes import IS_UNTRUSTED, has_kind
from fourfold.inputs.models import CROSS, MISSING_KEY
from fourfold.inputs.stacking import AVERAGES, MACRO, WHOLE
from fourfold.metrics.catalog import BUILT_IN, COUNTS, DEFAULTS, FACTS, Metrics
from fourfold.metrics.declaration import Metric, higher_is_better
from fourfold.report.tables import Row
from fourfold.tables.completed import completed
from fourfold.tables.reliability import calibration_table
from fourfold.tables.requests import chosen_metrics, usable

# Chance can make a sound model look off in calibration, in a segment, in a gap, or over time.
_QUESTIONS = 4
MANY_DROPPED = 0.1
_ROWS_WORTH_THREADS = 100_000
_OF_CLASSES = ("accuracy", "f1", "precision", "recall", "roc_auc", "average_precision", "log_loss", "brier")


def trusted(table: pl.DataFrame) -> pl.DataFrame:
    """The rows whose interval can support a finding."""
    return table.drop_nulls(["lower", "upper"]).filter(~IS_UNTRUSTED)


class _Listener(Wording):
    def __init__(self) -> None:
        super().__init__("page")
        self.heard: list[str] = []

    def warn(self, message: Message) -> None:
        if (text := self.of(message)) not in self.heard:
            self.heard.append(text)


def listening(data: Dataset) -> tuple[Dataset, list[str]]:
    """The same rows, and a list that gathers what tables would warn of, so that the page can say it."""
    listener = _Listener()
    return replace(data, spec=replace(data.spec, wording=listener)), listener.heard


class Brief:
    def __init__(
        self,
        data: Dataset,
        listed: Metrics | None = None,
        reference: str | None = None,
        verdicts: pl.DataFrame | None = None,
        against: Mapping[str, str] | None = None,
        bounded: Sequence[Metric[...]] = (),
    ) -> None:
        classes = data.design.classes
        # With classes, the page has one brief for their averages, and one for the class in `focus` against the rest.
        self.has_classes, self.focus = "class" in data.by, classes.only if classes else None
        self.data, self.overall = data, data.view(by=[])
        self.models, self.alpha = data.models, 1 - data.spec.level
        # Each question's part, for each model, of the chance that a page of sound models shows a fault.
        self.risk = self.alpha / _QUESTIONS / len(self.models) / (len(classes.names) if classes and self.focus else 1)
        self.reference, self.verdicts, self.against = reference, verdicts, dict(against or {})
        scored = [scoring for scoring in data.scorings.values() if not scoring.is_decision]
        self.thresholds_vary = any(isinstance(scoring.threshold, pl.Expr) for scoring in scored)
        self.has_own_metrics = listed is not None
        self.metrics = chosen_metrics(data, listed) if self.has_own_metrics else self._usual_metrics(bounded)
        self.names = [metric.name for metric in self.metrics]
        self.named = BUILT_IN | dict(zip(self.names, self.metrics, strict=True))
        self.by_class = frames.estimates(self.overall, self.metrics)
        self.estimates = self.headline(self.by_class)
        self.has_both_classes = self.estimates["positives"].is_between(0, self.estimates["labelled"], "none").any()

        defined = self.estimates.drop_nulls("estimate")
        # Findings and charts start from the first metric for which one direction is better.
        # Accuracy comes last unless it was asked for: with rare positives, it prefers flagging nothing.
        self.judging = [name for name in self.names if name in defined["metric"] and self.sign(name)]
        if listed is None:
            self.judging.sort(key=lambda name: name not in ("roc_auc", "f1"))
        self.lead = (self.judging or self.names)[0]
        seconds = [
            name
            for name in (*["fpr"] * bool(against), "recall", *self.names)
            if name in self.names and name != self.lead
        ]
        ruled = [each.name for each in bounded if each.name in self.names and each.name != self.lead]
        self.featured = [self.lead, *(seconds if against else ruled + seconds)[:1]]
        leads = defined.filter(metric=self.lead)
        self.standings = leads.sort("estimate", descending=self.sign(self.lead) > 0, maintain_order=True).to_dicts()
        # The model whose weaknesses matter most is the one that looks best.
        self.best: str = self.standings[0]["model"] if self.standings else self.models[0]

        # Curves are drawn to the pixel, unless many models share the page.
        self.columns = max(25, min(300, 600 // len(self.models)))
        kinds = ("roc", "pr", "gain") if self.can("roc_auc") and self.has_both_classes else ()
        # Why the four counts cannot be had at every threshold, if they cannot.
        self.uncounted = _why_uncounted(self.overall)
        self.curves = outlines.curves(self.overall, () if self.uncounted or self.has_classes else kinds, self.columns)
        self.bins, self.strategy = (
            _bins(self.overall) if self.can("brier") and not self.has_classes else (pl.DataFrame(), "uniform")
        )

    def _usual_metrics(self, bounded: Sequence[Metric[...]]) -> list[Metric[...]]:
        """The defaults, and those that rules bound. An audit speaks of the false positive rate."""
        usual = chosen_metrics(self.data, None, _OF_CLASSES if self.data.design.classes else DEFAULTS)
        usual = [BUILT_IN["fpr"] if self.against and each.name == "specificity" else each for each in usual]
        return list({each.name: each for each in (*usual, *bounded) if each.name not in (*COUNTS, *FACTS)}.values())

    @property
    def share_dropped(self) -> float:
        dropped = self.data.dropped_count
        return float(dropped / (dropped + max(self.estimates["rows"])))

    @property
    def has_chosen_labels(self) -> bool:
        """Whether so many rows lack a label that rates among the others may only show which got one."""
        is_partial = self.data.design.has_labels and (self.estimates["labelled"] < 0.9 * self.estimates["rows"]).any()
        return is_partial or (self.data.design.has_labels and self.share_dropped >= MANY_DROPPED)

    def overlapped(self, *jobs: Callable[[], Any]) -> list[Any]:
        """With many rows, much of a table's work runs on one core outside Python's lock. With few, little does."""
        if self.data.rows.table.height < _ROWS_WORTH_THREADS:
            return [job() for job in jobs]
        with ThreadPoolExecutor(len(jobs)) as pool:
            return list(pool.map(call, jobs))

    def can(self, metric: str) -> bool:
        """Whether some model's scores are of a kind that this built-in metric takes."""
        return any(usable([BUILT_IN[metric]], scoring) for scoring in self.data.scorings.values())

    def sign(self, metric: str) -> int:
        """1 if higher is better, -1 if lower is, and else 0."""
        return {True: 1, False: -1, None: 0}[higher_is_better(self.named[metric])]

    def subject(self, model: str) -> str:
        return visible(model) if len(self.models) > 1 else "The model"

    def segment(self, sliced: str, segment: str) -> str:
        """As it is printed. A value that merely reads as missing is quoted."""
        table = self.data.rows.table
        is_text = segment == MISSING_KEY and any(
            not table[column].has_nulls() for column in self.data.spec.slices.get(sliced, ())
        )
        return f'the text "{segment}"' if is_text else visible(segment)

    def place(self, row: Row) -> str:
        columns, values = row["slice"].split(CROSS), row["segment"].split(CROSS)
        pairs = zip(columns, values, strict=True) if len(columns) == len(values) else [(row["slice"], row["segment"])]
        return " and ".join(f"{visible(column)} is {self.segment(column, value)}" for column, value in pairs)

    def in_sentence(self, metric: str, of_one_class: bool = False) -> str:
        label = label_of(self.named[metric])
        is_macro = self.has_classes and not of_one_class and WHOLE not in self.by_class.filter(metric=metric)["class"]
        return "macro " * is_macro + (
            label.lower() if label != metric and label[1:].islower() and not label.startswith("Brier") else label
        )

    def headline(self, table: pl.DataFrame) -> pl.DataFrame:
        """Of a table with classes, each metric's value for all classes at once, or else its macro average."""
        if not self.has_classes:
            return table
        is_whole = pl.col("class") == WHOLE
        return table.filter(is_whole | ((pl.col("class") == MACRO) & ~is_whole.any().over("metric")))

    def ranked_classes(self, model: str) -> pl.DataFrame:
        """A row for each class, the worst first: by F1, or by ROC AUC if nothing is flagged."""
        own = self._by_worth.filter(~pl.col("class").is_in(AVERAGES), model=model)
        return own.sort("estimate", nulls_last=True, maintain_order=True)

    @cached_property
    def _by_worth(self) -> pl.DataFrame:
        table = self.of_classes("f1", "roc_auc")
        has_f1 = ((pl.col("metric") == "f1") & pl.col("estimate").is_not_null()).any().over("model")
        return table.filter((pl.col("metric") == "f1") == has_f1)

    def measured(self, *names: str) -> pl.DataFrame:
        """These built-in metrics overall, whether or not the page lists them."""
        return self.headline(self.of_classes(*names))

    def of_classes(self, *names: str) -> pl.DataFrame:
        """Likewise, with any classes and all their averages."""
        listed = [name for name in names if name in self.names and self.named[name] is BUILT_IN[name]]
        more = [BUILT_IN[name] for name in names if name not in listed and self.can(name)]
        tables = [self.by_class.filter(pl.col("metric").is_in(listed))]
        return pl.concat([*tables, frames.estimates(self.overall, more)] if more else tables)

    def strictly(self, data: Dataset, tests: int) -> Dataset:
        """With intervals that hold for that many tests at once, within one question's risk."""
        return replace(data, spec=replace(data.spec, level=1 - self.risk / tests))

    def is_constant(self, model: str) -> bool:
        return bool(self.overall.with_unlabelled().sample(model).rows.select(SCORE.min() == SCORE.max()).item())

    def is_yes_or_no(self, model: str) -> bool:
        """Whether its scores are decisions, as Booleans or as 0 and 1."""
        sample = self.overall.sample(model)
        is_sure = sample.probability.is_in([0.0, 1.0]).all() & (SCORE.min() < SCORE.max())
        scoring = sample.scoring
        return scoring.is_decision or (scoring.scale == "probability" and bool(sample.rows.select(is_sure).item()))

    @cached_property
    def _verdicts_by_place(self) -> dict[tuple[str, str, str], str]:
        """The worst verdict comes first, and so is written last."""
        rows = [] if self.verdicts is None else self.verdicts.reverse().iter_rows(named=True)
        return {(row["model"], row["measure"], row["place"]): row["verdict"] for row in rows}

    def verdict(self, row: Row, place: str = "", of_difference: bool = False) -> str:
        """That of the rules on this very number, if there are any."""
        measure = f"change({row['metric']})" if of_difference else row["metric"]
        place = place or (f"class: {row['class']}" if self.has_classes else "")
        return self._verdicts_by_place.get((row["model"], measure, place), "")

    def judged(self, row: Row, p: float | None) -> str:
        """Whether a difference is for the better, given its adjusted p-value."""
        if p is None or p >= self.alpha or not row["difference"] or has_kind(row["note"], "doubtful", "biased"):
            return ""
        if (sign := self.sign(row["metric"])) and not row.get("follows_base_rate"):
            return "better" if row["difference"] * sign > 0 else "worse"
        return "higher" if row["difference"] > 0 else "lower"


@np.errstate(all="ignore")
def _why_uncounted(data: Dataset) -> str:
    if not data.design.has_labels:
        return "There are no labels."
    try:
        if data.design.estimates_labels:
            list(completed(data).samples())
    except InputError:
        return "Many rows score where no labelled row does, so the positives among them cannot be estimated."
    return ""


def _bins(data: Dataset) -> tuple[pl.DataFrame, str]:
    bins = frames.collected(calibration_table, data, 10, "uniform")
    # With rare events, bins of equal width would put nearly all rows in the first.
    if bins.select((pl.col("rows") > 0.9 * pl.col("rows").sum().over("model")).any()).item():
        return frames.collected(calibration_table, data, 10, "quantile"), "quantile"
    return bins, "uniform"
