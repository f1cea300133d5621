"""How much does it vary from fold to fold?"""

from collections.abc import Iterator

import polars as pl

from fourfold.charts import spread
from fourfold.display.labels import label_of
from fourfold.display.numbers import counted, figure, fixed
from fourfold.display.text import visible
from fourfold.report.brief import Brief
from fourfold.report.checks import Check
from fourfold.report.gallery import Gallery, varied
from fourfold.report.privacy import hidden, is_under
from fourfold.report.section import Section
from fourfold.report.tables import Digest

_MOST_DOTS = 200


class Folds(Section):
    id, link, takes_all_classes = "folds", "Folds", True

    @staticmethod
    def applies(brief: Brief) -> bool:
        return bool(brief.data.design.folds)

    def __init__(self, brief: Brief) -> None:
        self.brief = brief
        each = brief.headline(spread.of_each_fold(brief.overall, brief.metrics))
        self.each = hidden(each, is_under(pl.col("labelled"), brief.min_cell), brief.min_cell)
        self.count, value = self.each["fold"].n_unique(), pl.col("estimate")
        self.drawn = min(self.count, _MOST_DOTS)
        self.ranges = self.each.group_by("model", "metric", maintain_order=True).agg(
            lowest=value.min(), highest=value.max(), deviation=value.std(), folds=value.count()
        )

    def checks(self, model: str) -> Iterator[Check]:
        brief, own = self.brief, {"model": model, "metric": self.brief.lead}
        for spread_of, mean in zip(
            self.ranges.filter(**own).to_dicts(), brief.estimates.filter(**own).to_dicts(), strict=True
        ):
            subject, name, shown = brief.subject(model), brief.in_sentence(brief.lead), figure(mean)
            if spread_of["lowest"] is None:
                yield Check(
                    model, "fact", f"{subject} has no {name} to show for any one fold.", "Pool the rows instead."
                )
                continue
            ends = " to ".join(fixed(spread_of[end], shown.digits) for end in ("lowest", "highest"))
            claim = f"{subject} ranges from {ends} in {name} over {counted(spread_of['folds'], 'fold')}."
            yield Check(model, "fact", claim, f"The mean is {shown}.")

    def digest(self) -> Iterator[Digest]:
        rows = [
            [
                label_of(self.brief.named[row["metric"]]),
                visible(row["model"]),
                *(fixed(row[name], 3) for name in ("lowest", "highest", "deviation")),
            ]
            for row in self.ranges.to_dicts()
        ]
        yield Digest(
            f"Over {counted(self.count, 'fold')}",
            ["Metric", "Model", "Lowest", "Highest", "Standard deviation"],
            rows,
            2,
        )

    def chart(self, gallery: Gallery) -> int:
        means = self.brief.estimates.select("model", "metric", "lower", "upper", mean="estimate")
        first = self.each["fold"].unique(maintain_order=True).head(self.drawn).to_list()
        dots = self.each.filter(pl.col("fold").is_in(first)).select("model", "metric", "fold", "estimate")
        table = dots.join(means, on=["model", "metric"], maintain_order="left")
        chart = spread.folds(varied(table, "metric", self.brief.names), gallery.canvas)
        return gallery.add(chart, exact=("estimate", "mean", "lower", "upper"))
