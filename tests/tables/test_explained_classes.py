"""The parts of a change in an average over classes add up to that change."""

import polars as pl
import pytest

from tests.laws.modes import Design


@pytest.mark.parametrize("metric", ["recall", "fpr", "accuracy", "brier", "log_loss"])
@pytest.mark.parametrize("names", [("classes",), ("multilabel", "weights")], ids=str)
def test_the_parts_add_up_for_every_class_and_average(names, metric):
    ev, keys = Design(names).evaluation(), ["model", "class", "week"]
    values = ev.metrics(metric).filter(slice="overall")
    changes = values.select(*keys, change=pl.col("estimate") - pl.first("estimate").over("model", "class"))
    parts = ev.explain(metric).group_by(keys).agg(total=(pl.col("mix") + pl.col("within")).sum(), known=pl.count("mix"))
    both = changes.filter(pl.col("week") > 0).join(parts, keys, "left")
    known = both.filter(pl.col("known") > 0)
    assert both["known"].null_count() == 0
    # With several labels for a row, these two read all of its classes together, and so have no parts.
    unsplit = {"(samples)", "(overall)"} if "multilabel" in names else set()
    assert set(known["class"]) == set(values["class"]) - unsplit
    assert known["total"].to_list() == pytest.approx(known["change"].to_list(), abs=1e-12)


def test_an_average_has_no_parts_if_a_class_has_no_value():
    found = Design(("classes",)).evaluation().explain("precision").filter(pl.col("class") == "(macro)")
    assert found["mix"].is_null().all()
    assert found["note"].str.contains("undefined for a class").all()
