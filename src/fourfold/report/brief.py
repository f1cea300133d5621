"""What every section starts from: the rows, what was asked for, and the tables that several sections show."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from operator import call
from typing import Any

import polars as pl

from fourfold.cached import cached_property
from fourfold.charts import frames
from fourfold.data.dataset import Dataset
from fourfold.data.sample import SCORE
from fourfold.display.labels import label_of
from fourfold.display.text import visible
from fourfold.errors import Message, Wording
from fourfold.inference.notes import has_kind
from fourfold.inputs.design import Feature
from fourfold.inputs.models import CROSS, MISSING_KEY
from fourfold.inputs.stacking import AVERAGES, MACRO, WHOLE
from fourfold.metrics.catalog import BUILT_IN, COUNTS, DEFAULTS, DEFAULTS_WITH_CLASSES, FACTS, NAMED
from fourfold.metrics.declaration import Metric, definition_of, higher_is_better
from fourfold.report.checks import Aspect
from fourfold.report.privacy import hidden, is_under
from fourfold.report.request import Request
from fourfold.report.tables import Row
from fourfold.report.thresholds import Thresholds
from fourfold.tables.requests import chosen_metrics, usable
from fourfold.tables.top_label import top_label_of

# Chance can make a sound model look off in calibration, in a class, in a segment, at a centre or over time.
_QUESTIONS = 5
TOP_LABEL = "(top label)"
_ROWS_WORTH_THREADS = 10_000
_TOPICS = {"observed_expected": "the average probability", "calibration_slope": "the spread of the probabilities"}
_BAND = re.compile(r"(?:Q\d+ )?\[([^,]+), ([^,]+)([)\]])")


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
    def __init__(self, data: Dataset, request: Request, whole: "Brief | None" = None) -> None:
        classes, listed, bounded, against = data.design.classes, request.metrics, request.bounded, request.against
        # With classes, the page has one brief for the `whole`, and one for the class in `focus` against the rest.
        self.has_classes, self.focus, self.whole = "class" in data.by, classes.only if classes else None, whole or self
        self.classes = classes.names if classes else ()
        self.data, self.overall, self.request, self.min_cell = data, data.view(by=[]), request, request.min_cell
        self.models, self.alpha = data.models, 1 - data.spec.level
        # Each question's part, for each model, of the chance that a page of sound models shows a fault.
        self.risk = self.alpha / _QUESTIONS / len(self.models) / (len(self.classes) if self.focus else 1)
        self.reference, self.verdicts, self.against = request.reference, request.verdicts, against
        scored = [scoring for scoring in data.scorings.values() if not scoring.is_decision]
        self.thresholds_vary = any(isinstance(scoring.threshold, pl.Expr) for scoring in scored)
        self.has_own_metrics = listed is not None
        self.metrics = chosen_metrics(data, listed) if self.has_own_metrics else self._usual_metrics(bounded)
        self.names = [metric.name for metric in self.metrics]
        self.named = NAMED | dict(zip(self.names, self.metrics, strict=True))
        self.by_class = frames.estimates(self.overall, self.metrics)
        self.estimates = self.headline(self.by_class)
        self.has_both_classes = self.estimates["positives"].is_between(0, self.estimates["labelled"], "none").any()

        defined = self.estimates.drop_nulls("estimate")
        # Findings and charts start from the first metric for which one direction is better.
        # Accuracy comes last unless it was asked for: with rare positives, it prefers flagging nothing.
        self.judging = [
            name for name in self.names if name in defined["metric"] and self.sign(name) and name != "coverage"
        ]
        if listed is None:
            # A ranking metric reads only the answered rows, so it would reward a model that refuses the hard ones.
            first = ["f1"] if data.design.abstain == "wrong" else ["roc_auc", "f1"]
            self.judging.sort(key=lambda name: name not in first)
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
        # The model whose weaknesses matter most. A comparison on the same rows may choose another.
        self.best: str = self.standings[0]["model"] if self.standings else self.models[0]

        # The top class as a binary problem, in which calibration is judged for all classes at once.
        has_top = self.has_classes and data.design.allows(Feature.TOP_LABEL) and classes and not classes.is_multilabel
        has_chances = all(each.has_probabilities for each in data.scorings.values()) and data.design.has_labels
        self.top_label = top_label_of(data) if has_top and has_chances else None
        if not self.has_classes:
            self.thresholds = Thresholds(listening(self.overall)[0], self.min_cell)
        self.curves = {} if self.has_classes else self.thresholds.curves()

    def _usual_metrics(self, bounded: Sequence[Metric[...]]) -> list[Metric[...]]:
        """The defaults, and those that rules bound. An audit speaks of the false positive rate."""
        usual = chosen_metrics(self.data, None, DEFAULTS_WITH_CLASSES if self.data.design.classes else DEFAULTS)
        usual = [BUILT_IN["fpr"] if self.against and each.name == "specificity" else each for each in usual]
        return list({each.name: each for each in (*usual, *bounded) if each.name not in (*COUNTS, *FACTS)}.values())

    @property
    def with_flag_rate(self) -> list[Metric[...]]:
        """The page's metrics, and the one that `discreet` needs."""
        return [*self.metrics, *[BUILT_IN["flag_rate"]] * (self.can("flag_rate") and "flag_rate" not in self.names)]

    @cached_property
    def probes(self) -> list[str]:
        """The metrics to measure in each segment, centre and period: the page's own, and those that show faults."""
        own = ["recall"] if self.has_classes else ["youden_j"] * any(map(self.is_yes_or_no, self.models))
        more = [
            name
            for name in ("roc_auc", *own, "accuracy", *_TOPICS)
            if self.can(name) and (name != "accuracy" or self.has_classes)
        ]
        return list(dict.fromkeys([*(each.name for each in self.with_flag_rate), *more]))

    def of_views(self, table: Callable[[Dataset], pl.DataFrame]) -> pl.DataFrame:
        """A table of the rows, and below it that of the top label. Its `class` is null without classes."""
        own = table(self.data)
        own = own if self.has_classes else own.select(pl.lit(None, pl.String).alias("class"), pl.all())
        if self.top_label is None:
            return own
        return pl.concat(
            [own, table(self.top_label).with_columns(pl.lit(TOP_LABEL).alias("class"))], how="diagonal_relaxed"
        )

    def suited(self, data: Dataset, names: Sequence[str]) -> list[Metric[...]]:
        """Of these metrics, those for the rows or for their top label. With one, the slope is judged only there."""
        if data.spec.is_top_label and self.top_label:
            return [BUILT_IN[name] for name in _TOPICS]
        kept = [
            name for name in names if not (self.top_label and name == "calibration_slope" and name not in self.names)
        ]
        return [self.named[name] for name in kept or ["observed_expected"]]

    def probed(self, arranged: Callable[[Dataset], Dataset], names: Sequence[str], level: float | None) -> pl.DataFrame:
        """These metrics with the folds pooled, beside the `share` of positives; with intervals at `level`, if given."""

        def table(data: Dataset) -> pl.DataFrame:
            metrics = {each.name: each for each in self.suited(data, names)}
            metrics |= {"prevalence": BUILT_IN["prevalence"]} if data.design.has_labels else {}
            data = arranged(replace(data, spec=replace(data.spec, level=level or data.spec.level)))
            found = frames.estimates(data, list(metrics.values()), folds="pooled")
            keys = found.columns[: found.columns.index("metric")]
            return found.with_columns(
                share=pl.col("estimate").filter(pl.col("metric") == "prevalence").first().over(keys)
            )

        return self.of_views(table)

    def discreet(self, estimates: pl.DataFrame) -> pl.DataFrame:
        """Of a table of `with_flag_rate` by group, the page's metrics, without what rests on under `min_cell` rows."""
        keys, rows, least = estimates.columns[: estimates.columns.index("metric")], pl.col("rows"), self.min_cell
        flagged = (pl.col("estimate").filter(pl.col("metric") == "flag_rate").first().over(keys) * rows).round(6)
        has_few_flags = is_under(pl.min_horizontal(flagged, rows - flagged), least) & (not self.has_classes)
        table = estimates.with_columns(
            has_few_rows=is_under(rows, least),
            has_few_labels=is_under(pl.col("labelled"), least),
            has_few_flags=has_few_flags,
        )
        table = hidden(table.filter(pl.col("metric").is_in(self.names)), self.is_revealing, least)
        is_counted = ~(pl.col("has_few_rows") | pl.col("has_few_labels"))
        return table.with_columns(
            pl.when(~pl.col("has_few_rows")).then(rows),
            pl.when(is_counted).then(pl.col("positives", "labelled")).name.keep(),
        )

    @property
    def is_revealing(self) -> pl.Expr:
        """For a table with the marks that `discreet` leaves."""
        labelled = {name: definition_of(each) for name, each in self.named.items() if definition_of(each).reads_label}
        decided = [name for name, each in labelled.items() if each.family == "threshold" and each.needs != "label"]
        is_in = pl.col("metric").is_in
        return (
            pl.col("has_few_rows")
            | (pl.col("has_few_labels") & is_in(list(labelled)))
            | (pl.col("has_few_flags") & is_in(decided))
        )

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

    def aspect(self, metric: str) -> Aspect:
        return aspect_of(self.named[metric])

    def topic(self, metric: str) -> str:
        return _TOPICS.get(metric) or self.in_sentence(metric, of_one_class=True)

    def subject(self, model: str, opens_sentence: bool = True) -> str:
        return visible(model) if len(self.models) > 1 else "The model" if opens_sentence else "the model"

    def segment(self, sliced: str, segment: str) -> str:
        """As it is printed. A value that merely reads as missing is quoted, and a band is put in words."""
        table, keys = self.data.rows.table, self.data.spec.slices.get(sliced, ())
        if segment == MISSING_KEY and any(not table[key].has_nulls() for key in keys):
            return f'the text "{segment}"'
        if not (band := _BAND.fullmatch(segment)) or not all(
            re.fullmatch(r"[-+\d.e]+", end) for end in band.groups()[:2]
        ):
            return visible(segment)
        low, high, bracket = band.groups()
        if bracket == ")" and sliced in self._whole_numbers and high.removeprefix("-").isdecimal():
            return f"{low} to {int(high) - 1}"
        return f"{low} to {'under ' * (bracket == ')')}{high}"

    @cached_property
    def _whole_numbers(self) -> set[str]:
        return {name for name, dtype in self.data.source.frame.collect_schema().items() if dtype.is_integer()}

    def place(self, row: Row) -> str:
        columns, values = row["slice"].split(CROSS), row["segment"].split(CROSS)
        pairs = zip(columns, values, strict=True) if len(columns) == len(values) else [(row["slice"], row["segment"])]
        return " and ".join(f"{visible(column)} is {self.segment(column, value)}" for column, value in pairs)

    def in_sentence(self, metric: str, of_one_class: bool = False) -> str:
        label = label_of(self.named[metric])
        is_macro = self.has_classes and not of_one_class and metric != "accuracy"
        is_macro = is_macro and WHOLE not in self.by_class.filter(metric=metric)["class"]
        return "macro " * is_macro + (
            label.lower() if label != metric and label[1:].islower() and not label.startswith("Brier") else label
        )

    def headline(self, table: pl.DataFrame) -> pl.DataFrame:
        """Of a table with classes, each metric's value for all classes at once, or else its macro average."""
        return table.filter(self.is_headline)

    @property
    def is_headline(self) -> pl.Expr:
        if not self.has_classes:
            return pl.lit(True)
        whole = self.by_class.filter(pl.col("class") == WHOLE)["metric"].implode()
        return pl.col("class") == pl.when(pl.col("metric").is_in(whole)).then(pl.lit(WHOLE)).otherwise(pl.lit(MACRO))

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

    def is_constant(self, model: str) -> bool:
        return bool(
            listening(self.overall)[0].with_unlabelled().sample(model).rows.select(SCORE.min() == SCORE.max()).item()
        )

    def is_yes_or_no(self, model: str) -> bool:
        """Whether its scores are decisions, as Booleans or as 0 and 1."""
        sample = listening(self.overall)[0].sample(model)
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


def aspect_of(metric: Metric[...]) -> Aspect:
    family = definition_of(metric).family
    return "ranking" if family == "ranking" else "decisions" if family == "threshold" else "calibration"
