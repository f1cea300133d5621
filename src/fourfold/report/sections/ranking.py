"""Do positives get the higher scores?"""

import polars as pl

from fourfold.charts import frames
from fourfold.report.brief import Brief
from fourfold.report.section import Section
from fourfold.tables.curves import top_k_table

_TOP_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)


class Ranking(Section):
    id, link = "ranking", "Ranking"

    @staticmethod
    def applies(brief: Brief) -> bool:
        return bool(brief.curves)

    def __init__(self, brief: Brief) -> None:
        self.brief, data = brief, brief.overall
        # A share that holds only a few rows says nothing.
        shares = [share for share in _TOP_SHARES if (share * brief.estimates["rows"] >= 10).all()] or _TOP_SHARES[-1:]
        totals = {sample.model: sample.rows.select(sample.mass.sum()).item() for sample in data.samples()}
        depths = [(model, share, share * total) for model, total in totals.items() for share in shares]
        wanted = pl.DataFrame(depths, schema=["model", "share", "k"], orient="row")
        table = frames.held(top_k_table, data, wanted["k"].unique().to_list())
        self.top = wanted.join(table, on=["model", "k"], maintain_order="left")
