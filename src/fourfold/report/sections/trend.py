"""Does it hold over time, or across whatever else the `by` columns are?"""

from collections.abc import Iterator

import polars as pl

from fourfold.charts import estimates, frames
from fourfold.charts.labels import label_of
from fourfold.charts.text import visible
from fourfold.errors import listing
from fourfold.metrics.catalog import BUILT_IN, FACTS
from fourfold.report.brief import Brief, trusted
from fourfold.report.findings import Answer
from fourfold.report.gallery import BOUNDED, DRAWN, Gallery, varied
from fourfold.report.history import History, Spell
from fourfold.report.numbers import counted, figure, fixed, percent
from fourfold.report.section import Section
from fourfold.report.sections.centres import OF_TIME, centre_columns
from fourfold.report.tables import Digest, Row, distinct
from fourfold.tables.drift import SCORE_COLUMN

# Points of all trends together.
_MOST_POINTS = 8000
_MOST_VALUES, _FEW_VALUES = 400, 24
# With fewer periods, or wider intervals, even a large change would often go unseen.
_ENOUGH_PERIODS, _NARROW = 6, 0.2
# A single period is a fault if it loses this share of the skill.
_GROSS = 0.2
_MOST_PARTS = 8
_PLACED = ("position", "at", "is_ordered")


class Trend(Section):
    id, link, takes_all_classes = "trend", "Trend", True

    @staticmethod
    def applies(brief: Brief) -> bool:
        return bool(_columns(brief))

    def __init__(self, brief: Brief) -> None:
        self.brief, data = brief, brief.data
        self.every = {
            column: brief.headline(frames.estimates(data.view(by=[column]), brief.metrics))
            for column in _columns(brief)
        }
        series = len(self.every) * (len(brief.metrics) + 4) * len(brief.models)
        self.most = max(2, min(_MOST_VALUES, _MOST_POINTS // series))
        self.histories = {column: History(brief, column, table[column]) for column, table in self.every.items()}
        self.context = {column: self._context(each) for column, each in self.histories.items() if each.has_periods}
        self.searched = [column for column in self.context if self._is_all_of_time(column)]
        courses = [(self.histories[column], model) for column in self.searched for model in brief.models]
        self.worsened = {(each.column, model): self._worsened(each, model) for each, model in courses}
        self.strays = {(each.column, model): self._strays(each, model) for each, model in courses}
        self.causes = {(each.column, model): self._cause(each, model) for each, model in courses}

    def _is_all_of_time(self, column: str) -> bool:
        """Beside `year`, `month` tells no history: it would pool this March with the last."""
        rows = self.brief.data.rows.table

        def is_time(key: str) -> bool:
            dtype, name = rows.schema[key], self.histories[key].name
            return dtype.is_temporal() or dtype == pl.String or bool(OF_TIME.search(name))

        others = [key for key in self.context if key != column and is_time(key)]
        return not others or rows.select(column, *others).n_unique() == rows[column].n_unique()

    def _context(self, history: History) -> dict[str, pl.DataFrame]:
        """What needs no label, and so is known at once. Each is a table of estimates, by the heading of its chart."""
        brief, column = self.brief, history.column
        data = history.data if history.data.design.missing == "raise" else history.data.without_labels()
        sizes = brief.headline(frames.sizes(data)).with_columns(lower=None, upper=None, estimate=pl.col("rows"))
        found = {"Rows": sizes}
        known = self.every[column].group_by("model", column).agg(known=pl.first("labelled"))
        shares = sizes.join(known, on=["model", column], how="left", nulls_equal=True, maintain_order="left")
        shares = shares.with_columns(estimate=pl.col("known").fill_null(0) / pl.col("rows"))
        if brief.data.design.has_labels and (shares["estimate"] < 1).any():
            found["Share labelled"] = shares
        if brief.can("flag_rate") and not brief.has_classes and "flag_rate" not in brief.featured:
            found["Flag rate"] = frames.estimates(data, [BUILT_IN["flag_rate"]])
        psi = history.drift.filter(column=SCORE_COLUMN).select("model", column, "psi")
        drift = sizes.join(psi, on=["model", column], how="left", maintain_order="left")
        found["Drift of the score"] = drift.with_columns(estimate="psi", metric=pl.lit(FACTS["psi"].name))
        return found

    def _worsened(self, history: History, model: str) -> list[Spell]:
        """Each metric's latest spell of being worse; first those that last until now."""
        spells = (history.spells(model, name, -self.brief.sign(name))[:1] for name in self.brief.judging)
        found = sorted((spell for latest in spells for spell in latest), key=lambda spell: spell.has_ended)
        # For a sound model too, nearly every metric but ROC AUC moves with the share of positives.
        if found and all(each.first["metric"] != "roc_auc" for each in found) and history.follows_base_rate(model):
            return []
        return found

    def _strays(self, history: History, model: str) -> list[Row]:
        """Bad periods that no lasting change accounts for."""
        brief = self.brief
        if not brief.judging:
            return []
        spells = [
            *history.spells(model, brief.lead, -brief.sign(brief.lead)),
            *self.worsened[history.column, model][:1],
        ]
        rows = history.strays(model, self.every[history.column]).to_dicts()
        return [row for row in rows if not any(row["place"] in history.places(spell) for spell in spells)]

    def _cause(self, history: History, model: str) -> tuple[str, pl.DataFrame] | None:
        """The latest worsening of a rate or a loss, by segment. A loss shows more kinds of fault than a rate does."""
        spells, strays = self.worsened[history.column, model], self.strays[history.column, model]
        names = [each.first["metric"] for each in spells if each.has_ended == spells[0].has_ended]
        if spells:
            calm, during = list(range(spells[0].calm_since, spells[0].first["place"])), list(history.places(spells[0]))
        elif during := [row["place"] for row in _latest_run(strays)]:
            calm = sorted(set(range(during[0])) - {row["place"] for row in strays})
            names = [name for name in self.brief.judging if name in ("log_loss", "accuracy")]
        for name in sorted(names, key=lambda name: name != "log_loss"):
            if (parts := history.explanation(model, name, calm, during)) is not None and parts.height:
                return name, parts
        return None

    def answer(self, model: str) -> Iterator[Answer]:
        for column, history in self.histories.items():
            if history.order.is_ambiguous and history.order.obstacle:
                why = self.brief.data.spec.wording.of(history.order.obstacle)
                yield Answer(None, "unsure", f"There was no search for changes along {visible(history.name)}.", why)
            elif history.has_periods and column not in self.searched:
                claim = f"There was no search for changes along {visible(history.name)}."
                yield Answer(None, "unsure", claim, "Several columns tell the time. Group by one, such as a date.")
            elif history.has_periods:
                tests = (self._unscored, self._strayed, self._changed, self._drifted)
                found = [each for test in tests for each in test(history, model)]
                yield from found or [self._steady(history, model)]
            elif history.order.is_ordered:
                yield Answer(None, "moot", f"There is only one {visible(history.name)}, so nothing can change.")
            else:
                yield from self._range(column, model)

    def _unscored(self, history: History, model: str) -> Iterator[Answer]:
        sizes = self.context[history.column]["Rows"].filter(model=model).drop_nulls(history.column)
        empty = frames.along(sizes, history.column, sizes.height)[0].filter(rows=0)
        for last in empty.tail(1).to_dicts():
            claim = f"{self.brief.subject(model)} has no scores in {self._when(history, last)}."
            others = f" So it is in {counted(empty.height - 1, 'earlier period')}." * (empty.height > 1)
            yield Answer(model, "off", claim, f"Every row there lacks one, and was dropped.{others}", 1, "change")

    def _strayed(self, history: History, model: str) -> Iterator[Answer]:
        brief, strays = self.brief, self.strays[history.column, model]
        has_changed, run = bool(self.worsened[history.column, model]), _latest_run(strays)
        if not run and (has_changed or not strays):
            return
        row = max(run or strays, key=lambda each: each["lost"])
        when = self._when(history, (run or [row])[0]) + (f" to {visible(run[-1]['at'])}" if run[1:] else "")
        shown, others = figure(row), [visible(each["at"]) for each in strays[::-1] if each not in (row, *run)]
        value = f"{'falls to' if brief.sign(brief.lead) > 0 else 'rises to'} {shown}"
        evidence = f"Its {brief.in_sentence(brief.lead)} there {value}, from {fixed(row['usual'], shown.digits)}."
        evidence += "" if has_changed else self._why(history, model)
        evidence += f" It also did worse in {listing(others, 5)}." * bool(others)
        is_fault = run and (brief.lead == "roc_auc" or not history.follows_base_rate(model))
        size = 1 if run and run[-1]["place"] == len(history.order.values) - 1 else row["lost"] / 2
        claim = f"{brief.subject(model)} did {'much ' * bool(run)}worse in {when}."
        yield Answer(model, "off" if is_fault else "noted", claim, evidence, size, "change")

    def _changed(self, history: History, model: str) -> Iterator[Answer]:
        brief, subject = self.brief, self.brief.subject(model)
        if worse := self.worsened[history.column, model]:
            spell, why = worse[0], self._why(history, model)
            claim = f"{subject} got worse in {self._when(history, spell.first)}: {self._move(spell)}."
            earlier = history.spells(model, spell.first["metric"], spell.way)[1:]
            why += "".join(
                f" Before that, it was worse from {visible(each.first['at'])} until {visible(each.steps[-1]['at'])}."
                for each in earlier[:2]
            )
            size = spell.size / 2 + (0 if spell.has_ended else 0.5)
            yield Answer(
                model, "off", claim, self._course(history, spell, " It has not come back.") + why, size, "change"
            )
            return
        for name in (*brief.judging[:1], "prevalence", "flag_rate"):
            for other in history.spells(model, name, brief.sign(name))[:1] if name in brief.names else ():
                claim = f"{subject} saw a change in {self._when(history, other.first)}: {self._move(other)}."
                is_alarm = not brief.data.design.has_labels
                evidence = self._course(history, other)
                evidence += " Precision, losses and most other metrics move with it." * (name == "prevalence")
                yield Answer(model, "off" if is_alarm else "noted", claim, evidence, other.size, "change")
                return

    @staticmethod
    def _when(history: History, row: Row) -> str:
        return f"{visible(history.name)} {visible(row['at'])}"

    def _move(self, spell: Spell) -> str:
        before, after = spell.first["before"], spell.deepest["after"]
        digits = figure(spell.first, "difference").digits
        way, name = "rose" if after > before else "fell", self.brief.in_sentence(spell.first["metric"])
        return f"{name} {way} from {fixed(before, digits)} to {fixed(after, digits)}"

    def _course(self, history: History, spell: Spell, lasting: str = "") -> str:
        step, last = figure(spell.first, "difference", signed=True), spell.steps[-1]
        text = f"The step is {step}."
        if spell.deepest is not spell.first:
            text = f"The first step was {step}, and it got that far in {self._when(history, spell.deepest)}."
        if spell.has_ended:
            return f"{text} It came back to {fixed(last['after'], step.digits)} in {self._when(history, last)}."
        if last is not spell.deepest:
            return f"{text} Since {self._when(history, last)} it is at {fixed(last['after'], step.digits)}."
        return text + lasting

    def _why(self, history: History, model: str) -> str:
        if not (cause := self.causes[history.column, model]):
            return ""
        name, parts = self.brief.in_sentence(cause[0]), cause[1]
        mixes = parts.with_columns(total=pl.col("mix").sum().over("slice")).sort("total", "mix", maintain_order=True)
        mixed = mixes.row(-1, named=True)
        if mixed["total"] > 0.5:
            share, where = percent(min(mixed["total"], 1), 0), visible(mixed["slice"])
            return f" A new mix of {where} accounts for {share} of the change in {name}, rather than errors within it."
        top = parts.sort(pl.col("within") - pl.col("rows"), maintain_order=True).row(-1, named=True)
        if top["within"] - top["rows"] < 0.25:
            return f" The change in {name} is spread over the segments."
        share, rows = percent(min(top["within"], 1), 0), percent(top["rows"], 0)
        # Segments of two slices can each hold nearly all of it only if they share it.
        also = parts.filter(pl.col("slice") != top["slice"], pl.col("within") - pl.col("rows") >= 0.25)
        for other in also.filter(pl.col("within") + top["within"] >= 1.7).top_k(1, by="within").to_dicts():
            both = f"{self.brief.place(top)} and {self.brief.place(other)}"
            second = percent(min(other["within"], 1), 0)
            return f" The change in {name} arose where {both}: they hold {share} and {second} of it."
        return f" Of the change in {name}, {share} arose where {self.brief.place(top)}, which has {rows} of the rows."

    def _drifted(self, history: History, model: str) -> Iterator[Answer]:
        own = history.drift.filter(model=model)
        scores = own.filter("has_drifted", column=SCORE_COLUMN)
        if scores.is_empty():
            return
        first, last, periods = scores.row(0, named=True), scores.row(-1, named=True), own["place"].n_unique()
        inputs = own.filter("has_drifted", pl.col("column") != SCORE_COLUMN, pl.col("place") >= first["place"])
        evidence = (
            f"They differ from the first period’s in {scores.height} of the {counted(periods, 'later one')}, "
            f"most recently {visible(last['at'])}, with a PSI of up to {fixed(max(scores['psi']), 2)}."
        )
        if inputs.height:
            evidence += f" So does the mix of {' and '.join(map(visible, distinct(inputs, 'column')[:3]))}."
        # Where labels have come since the latest drift began, they tell whether it did harm.
        latest = scores.filter(
            (pl.col("place").diff() != 1).fill_null(True).cum_sum().rank("dense", descending=True) == 1
        )
        labelled = self.every[history.column].filter(pl.col("labelled") >= frames.FEWEST_ROWS, model=model)
        is_unchecked = latest.join(labelled, on=history.column, how="semi").is_empty()
        evidence += " There are too few labels to tell whether that does harm." * is_unchecked
        claim = f"{self.brief.subject(model)} has scores that drifted in {self._when(history, first)}."
        # It ranks below any change that labels show.
        yield Answer(model, "off" if is_unchecked else "noted", claim, evidence, 0.01, "change")

    def _steady(self, history: History, model: str) -> Answer:
        brief, along = self.brief, visible(history.name)
        own = self.every[history.column].filter(model=model, metric=brief.lead).drop_nulls(history.column)
        known = trusted(own).filter((pl.col("labelled") > 0) | (not brief.data.design.has_labels))
        is_narrow = (known["upper"] - known["lower"] < _NARROW).sum() >= _ENOUGH_PERIODS
        evidence = f"{label_of(brief.named[brief.lead])} could be tested in {known.height} of {own.height} periods."
        if not brief.data.design.has_labels:
            claim = f"{brief.subject(model)} shows no notable drift along {along}."
            return Answer(model, "noted", claim, "Without labels, that cannot show that it still works.")
        if known.height < 2 or not brief.judging:
            return Answer(model, "unsure", f"{brief.subject(model)} could not be tested along {along}.", evidence)
        if is_narrow and history.order.values[-1] in known[history.column]:
            return Answer(model, "holds", f"{brief.subject(model)} shows no notable decline along {along}.", evidence)
        why = (
            "the newest period has too few labels to tell"
            if is_narrow
            else "the periods or their cases are too few to be sure"
        )
        return Answer(model, "unsure", f"{brief.subject(model)} shows no decline along {along}, but {why}.", evidence)

    def _range(self, column: str, model: str) -> Iterator[Answer]:
        """Values without an order have no changes, only a spread."""
        brief = self.brief
        own = frames.along(self.every[column].filter(model=model, metric=brief.lead), column, len(self.every[column]))[
            0
        ]
        rows = trusted(own).sort("estimate", maintain_order=True).to_dicts()
        name, along = brief.in_sentence(brief.lead), visible(brief.data.by_names[column])
        if len(rows) < 2:
            yield Answer(model, "unsure", f"{brief.subject(model)} has too few cases to compare by {along}.")
            return
        ends = [f"{figure(row)} for {visible(row['at'])}" for row in (rows[0], rows[-1])]
        claim = f"{brief.subject(model)} has its lowest {name} where {along} is {visible(rows[0]['at'])}."
        yield Answer(model, "noted", claim, f"It runs from {ends[0]} to {ends[1]}; some of that is chance.")

    def digest(self) -> Iterator[Digest]:
        for history in (
            each for each in self.histories.values() if each.column in self.searched and each.changes.height
        ):
            rows = [
                [visible(row["model"]), label_of(self.brief.named[row["metric"]]), visible(row["at"]), *self.step(row)]
                for row in history.changes.iter_rows(named=True)
            ]
            header = ["Model", "Metric", "Since", "Before", "After", "Difference"]
            yield Digest(f"Changes along {visible(history.name)}", header, rows, 3)

    @staticmethod
    def step(change: Row) -> list[str]:
        difference = figure(change, "difference", signed=True)
        return [*(fixed(change[name], difference.digits) for name in ("before", "after")), str(difference)]

    def shrink(self) -> bool:
        longest = min(self.most, max(table[column].n_unique() for column, table in self.every.items()))
        self.most = longest // 2 if longest > _FEW_VALUES else self.most
        return longest > _FEW_VALUES

    def shown(self, column: str) -> pl.DataFrame:
        return frames.along(self.every[column], column, self.most)[0]

    def tabled(self) -> list[str]:
        """The metrics of the table: those featured, and those that rules bound."""
        bounded = () if self.brief.verdicts is None else self.brief.verdicts["measure"].unique().to_list()
        return [name for name in self.brief.names if name in self.brief.featured or name in bounded]

    @staticmethod
    def largest(parts: pl.DataFrame) -> list[Row]:
        size = pl.col("mix").abs() + pl.col("within").abs()
        kept = parts.sort(size, descending=True, maintain_order=True).head(_MOST_PARTS)
        return pl.concat(kept.partition_by("slice")).to_dicts()

    def chart(self, gallery: Gallery, column: str) -> int:
        history, table = self.histories[column], self._with_rules(self.shown(column))
        if column in self.searched and history.changes.height:
            marks = history.changes.select("model", "metric", "at", change=pl.col("difference").sign())
            marks = marks.with_columns(pl.col("change").replace_strict({1: "▲", -1: "▼"}, default=None))
            table = table.join(marks, on=["model", "metric", "at"], how="left", maintain_order="left")
        chart = estimates.trend(varied(table, "metric", self.brief.names), gallery.canvas, None, history.name)
        return gallery.add(chart, exact=("position", *BOUNDED))

    def context_chart(self, gallery: Gallery, column: str, table: pl.DataFrame) -> int:
        drawn = self._with_rules(frames.along(table, column, self.most)[0].cast(dict.fromkeys(BOUNDED, pl.Float64)))
        chart = estimates.trend(drawn.drop("metric").with_columns(is_small=False), gallery.canvas, None, "", zero=True)
        return gallery.add(chart, exact=("position", "rows"))

    def _with_rules(self, table: pl.DataFrame) -> pl.DataFrame:
        """What the chart reads, with the strictest bound of the rules on each metric."""
        drawn, verdicts = table.select(*_PLACED, *DRAWN, "is_estimated"), self.brief.verdicts
        if verdicts is None:
            return drawn
        bound, is_floor = pl.col("bound"), pl.col("side") > 0
        bounds = verdicts.group_by(metric="measure").agg(
            floor=bound.filter(is_floor).max(), ceiling=bound.filter(~is_floor).min()
        )
        return drawn.join(bounds, on="metric", how="left", maintain_order="left")


def _latest_run(strays: list[Row]) -> list[Row]:
    """The last of the grossly bad periods, and the bad ones that lead up to it without a break."""
    run = [row for row in strays if row["lost"] >= _GROSS][-1:]
    for row in strays[::-1] if run else ():
        if row["place"] == run[0]["place"] - 1:
            run.insert(0, row)
    return run


def _columns(brief: Brief) -> list[str]:
    """The `by` columns that have a value to draw, and are not centres."""
    centres, rows = centre_columns(brief), brief.data.rows.table
    return [
        column for column in brief.data.spec.own_by if column not in centres and frames.is_placed(rows[column]).any()
    ]
