"""The same rows in other forms, and what it means for two tables to agree."""

import inspect
from collections.abc import Iterator

import polars as pl
from polars.testing import assert_frame_equal

import fourfold as ff
from tests.laws.modes import Design
from tests.laws.tables import TABLES, outcome
from tests.support import expanded


def results_of(design: Design, **changes: object) -> dict:
    evaluation = design.evaluation(**changes)
    return {name: outcome(table, evaluation) for name, table in TABLES.items()}


def _pairs_models_by_id(design: Design) -> bool:
    """A tally has no ids, and so is set against rows that have none."""
    return "long data" in design.names and "folds" not in design.names


def forms(design: Design) -> Iterator[tuple[str, ff.Evaluation]]:
    """Each is shuffled too."""
    rows = design.rows.sample(fraction=1, shuffle=True, seed=1)
    yield "a scan", design.evaluation(rows.lazy())
    if "frequency" in design.names and "row_id" not in design.settings:
        yield "expanded", design.evaluation(expanded(rows, "n"), frequency=None)
    else:
        yield "shuffled", design.evaluation(rows)
    settings = design.settings
    level = settings.pop("level", 0.95)
    if _pairs_models_by_id(design):
        del settings["row_id"]
    if settings.keys() <= inspect.signature(ff.tally).parameters.keys():
        try:
            tallies = [ff.tally(part, **settings) for part in (rows[::2], rows[1::2])]
        except ff.InputError as refusal:
            assert "tally" in str(refusal)  # noqa: PT017
        else:
            yield "a tally", ff.from_tally(tallies, level=level)


def _as_a_tally_knows(table: pl.DataFrame) -> pl.DataFrame:
    """It has the value of an average over classes, but no interval, nor anything that is worked out from one."""
    is_average = pl.col("class").str.starts_with("(")
    if "since" in table.columns:
        # Its tests are adjusted together, and the averages' are not among them.
        return table.clear()
    if "no_skill" not in table.columns:
        return table.remove(is_average)
    # Nor does it keep a row's classes together.
    if "(micro)" in table["class"]:
        table = table.remove(pl.col("class").is_in(["(samples)", "(overall)"]))
    return table.with_columns(pl.when(~is_average).then(pl.col("lower", "upper", "std_error", "note")).name.keep())


def disagreements(design: Design, expected: dict, tolerance: float = 1e-6) -> list[str]:
    """Where a form gives another table, or another refusal, than the rows did."""
    found = []
    for form, evaluation in forms(design):
        has_no_ids = form == "a tally" and _pairs_models_by_id(design)
        for name, known in (results_of(design, row_id=None) if has_no_ids else expected).items():
            result = outcome(TABLES[name], evaluation)
            if form == "a tally" and not isinstance(result, str) and "class" in result.columns:
                result, known = _as_a_tally_knows(result), _as_a_tally_knows(known)
            is_refused_by_name = form == "a tally" and isinstance(result, str) and "tally" in result
            if not is_refused_by_name and (difference := difference_between(result, known, tolerance)):
                found.append(f"{name}, {form}: {difference}")
    return found


def difference_between(one: pl.DataFrame | str, other: pl.DataFrame | str, tolerance: float) -> str | None:
    if isinstance(one, str) or isinstance(other, str):
        return None if str(one) == str(other) else f"{one!s:.200} against {other!s:.200}"
    try:
        assert_frame_equal(one, other, rel_tol=tolerance, abs_tol=tolerance / 100)
    except AssertionError as error:
        return str(error).partition("\n")[0]
    return None
