"""What has been released stays: names, parameters, metrics, columns, rules, flags and exit codes.

Later releases may only add. These tests use public names only, so they hold however the inside changes.
"""

import inspect
import math
import re
import shlex
from importlib.metadata import entry_points
from operator import attrgetter
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest

import fourfold as ff


def make_rows(size=600):
    """Two models, of which `p` is clearly the better. A random fifth of `late` is missing; `kind` has three classes."""
    rng = np.random.default_rng(0)
    p, place = rng.integers(1, 100, size) / 100, np.arange(size)
    y = (rng.random(size) < p).astype(int)
    columns = {"id": place, "y": y, "p": p, "q": (p + 3 * rng.random(size)) / 4, "w": rng.random(size) + 0.5}
    groups = {"week": place % 3, "g": rng.choice(["a", "b"], size), "kind": y * rng.integers(1, 3, size)}
    return pl.DataFrame(columns | groups).with_columns(late=pl.when(pl.col("id") % 5 > 0).then("y"))


ROWS = make_rows()


def evaluation(**settings):
    return ff.evaluate(ROWS, **{"label": "y", "score": ["p", "q"], "by": "week", "slices": "g"} | settings)


# Names and parameters

ROLES = (
    "label=None, score, by=(), slices=(), positive=None, scale='probability', threshold=None, inclusive=True, "
    "weight=None, frequency=None, cluster=None, model=None, row_id=None, missing='raise', direction='higher'"
)
GATE = "rules, *, confident=False, reference=None, baseline=None, min_rows=0"
FLAGGING = "positive=None, missing='raise', scale='probability', threshold=None, inclusive=True, direction='higher'"
PARAMETERS = {
    "ff.evaluate": f"data=None, *, {ROLES}, level=0.95, fold=(), prevalence=None",
    "ff.tally": f"data, *, {ROLES}, digits=None",
    "ff.from_tally": "tallies, *, level=0.95",
    "ff.input_schema": (
        "*, label, score, positive=None, scale='probability', weight=None, frequency=None, missing='raise'"
    ),
    "ff.bands": "column, bins",
    "ff.classes": "columns, /",
    "ff.scorer": "metric, *, positive=None",
    "ff.confusion": "label, score, **options",
    "ff.outcome": f"label, score, *, {FLAGGING}",
    "ff.sigmoid": "logit",
    "ff.entropy": "p, base=math.e",
    "ff.cross_entropy": "p, q, base=math.e",
    "ff.threshold_metric": "*, best=None, bounds=(-math.inf, math.inf)",
    "ff.loss_metric": "*, best=0, bounds=(-math.inf, math.inf), probability=True",
    "ff.Counts": "tp, fp, fn, tn, threshold",
    "ff.Prediction": "y, score, scale",
    "ff.Report": "title, html, markdown=''",
    "report.save": "path",
    "metric.alias": "name",
    "metric.compute": "label, score, **options",
    "metric.with_options": "*args, **options",
    "ev.calibration": "bins=10, *, strategy='uniform'",
    "ev.calibration_curve": "",
    "ev.changes": "metrics=None, *, over=None, fdr=0.05",
    "ev.check": GATE,
    "ev.choose_threshold": "*, maximize=None, minimize=None, require=(), confident=False",
    "ev.compare": "metrics=None, *, reference=None, interval='analytic', resamples=1000, seed=0",
    "ev.confusion": "",
    "ev.confusion_matrix": "",
    "ev.decision_curve": "thresholds=None, *, interval=False",
    "ev.decomposition": "",
    "ev.drift": "columns=(), *, reference=None, bins=10",
    "ev.explain": "metric, *, reference=None",
    "ev.fairness": "*, min_rows=30",
    "ev.gain_curve": "",
    "ev.gaps": "metrics=None, *, reference=None, contrast='difference'",
    "ev.metrics": "metrics=None, *, interval='analytic', resamples=1000, seed=0",
    "ev.pool": "metrics=None, *, over",
    "ev.pr_curve": "",
    "ev.recalibration": "method='logistic', *, model=None",
    "ev.report": (
        "path=None, *, title=None, metrics=None, rules=(), reference=None, against=None, baseline=None, min_rows=0, "
        "focus=None"
    ),
    "ev.require": GATE,
    "ev.roc_curve": "*, interval=False",
    "ev.sample_size": "metrics=None, *, width",
    "ev.sweep": "thresholds=None, *, metrics=('precision', 'recall', 'specificity', 'f1')",
    "ev.top_k": "k=None, *, share=None",
    "ev.weak_slices": "columns, *, metric=None, depth=2, min_rows=50, fdr=0.05",
    "ev.plot.calibration": "bins=10, *, strategy='uniform', slice=None, smooth=False",
    "ev.plot.confusion": "*, slice=None",
    "ev.plot.decision": "thresholds=None, *, slice=None, interval=False",
    "ev.plot.det": "*, slice=None",
    "ev.plot.forest": "metric=None, *, over, slice=None",
    "ev.plot.gain": "*, slice=None",
    "ev.plot.pr": "*, slice=None",
    "ev.plot.roc": "*, slice=None, interval=False",
    "ev.plot.scores": "bins=50, *, slice=None",
    "ev.plot.segments": "metric=None, *, slice=None",
    "ev.plot.thresholds": "metrics=('precision', 'recall'), *, slice=None",
    "ev.plot.trend": "metric=None, *, slice=None",
}
TYPES = "Evaluation InputError LossOptions Metric MetricLike ThresholdOptions"
ATTRIBUTES = {
    "ff": "__version__",
    "metric": "name best bounds",
    "report": "title html markdown _repr_html_",
    "counts": "tp fp fn tn threshold total",
    "prediction": "y score scale p",
}

OF_SCORES = "positive=None, weight=None, missing='raise', direction='higher'"
OF_PROBABILITIES = f"{OF_SCORES}, scale='probability'"
OF_DECISIONS = f"{OF_PROBABILITIES}, threshold=None, inclusive=True, value=None"
# Metrics that have the same options share an entry.
OPTIONS = {
    "accuracy error_rate balanced_accuracy precision ppv recall tpr sensitivity specificity tnr npv": OF_DECISIONS,
    "fpr fnr f1 mcc kappa youden_j lift flag_rate prevalence flags_per_hit": OF_DECISIONS,
    "lr_positive lr_negative diagnostic_odds_ratio net_benefit": OF_DECISIONS,
    "fbeta": f"beta, {OF_DECISIONS}",
    "cost": f"fp, fn, tp=0, tn=0, {OF_DECISIONS}",
    "roc_auc gini average_precision ks hinge_loss": OF_SCORES,
    "partial_auc": f"max_fpr, standardized=False, {OF_SCORES}",
    "recall_at_fpr": f"max_fpr, {OF_SCORES}",
    "recall_at_precision": f"min_precision, {OF_SCORES}",
    "precision_at_recall specificity_at_recall": f"min_recall, {OF_SCORES}",
    "precision_at_k recall_at_k": f"k=None, share=None, value=None, {OF_SCORES}",
    "brier brier_skill ici observed_expected calibration_slope calibration_intercept": OF_PROBABILITIES,
    "log_loss": f"base=math.e, eps=2**-52, {OF_PROBABILITIES}",
    "ece": f"bins=10, {OF_PROBABILITIES}",
}
METRICS = {name: options for names, options in OPTIONS.items() for name in names.split()}
PARAMETERS |= {f"ff.{name}": f"label, score, *, {options}" for name, options in METRICS.items()}


@pytest.fixture(scope="module")
def owners():
    one = pl.lit(1.0)
    given_to_formulas = {"counts": ff.Counts(one, one, one, one, one), "prediction": ff.Prediction(one, one, "raw")}
    return SimpleNamespace(ff=ff, ev=evaluation(), metric=ff.recall, report=ff.Report("", ""), **given_to_formulas)


def parameters_of(text):
    return inspect.signature(eval(f"lambda {text}: None", {"math": math})).parameters


def test_every_name_is_still_public(owners):
    names = {name.removeprefix("ff.") for name in PARAMETERS if name.startswith("ff.")} | set(TYPES.split())
    assert names - set(ff.__all__) == set()
    for owner, attributes in ATTRIBUTES.items():
        assert [name for name in attributes.split() if not hasattr(getattr(owners, owner), name)] == []
    assert isinstance(owners.ev, ff.Evaluation)
    assert issubclass(ff.InputError, ValueError)
    assert parameters_of(OF_DECISIONS).keys() <= ff.ThresholdOptions.__optional_keys__
    assert parameters_of(OF_PROBABILITIES).keys() <= ff.LossOptions.__optional_keys__


@pytest.mark.parametrize("name", PARAMETERS)
def test_a_released_call_still_binds_alike(owners, name):
    released, current = parameters_of(PARAMETERS[name]), inspect.signature(attrgetter(name)(owners)).parameters
    for place, old in enumerate(released.values()):
        assert old.name in current
        new = current[old.name]
        is_freed = new.kind is new.POSITIONAL_OR_KEYWORD and old.kind in (old.POSITIONAL_ONLY, old.KEYWORD_ONLY)
        assert new.kind is old.kind or is_freed, old.name
        assert old.kind in (old.KEYWORD_ONLY, old.VAR_KEYWORD) or list(current).index(old.name) == place, old.name
        assert old.default is old.empty or new.default == old.default, old.name
    for new in (current[added] for added in current.keys() - released.keys()):
        assert new.default is not new.empty or new.kind in (new.VAR_POSITIONAL, new.VAR_KEYWORD), new.name


def test_every_metric_can_be_named_in_text():
    values = {"beta": 2, "fp": 1, "fn": 5, "max_fpr": 0.1, "min_precision": 0.5, "min_recall": 0.5, "k": 5}
    texts = []
    for name, options in METRICS.items():
        given = ", ".join(f"{option}={values[option]}" for option in parameters_of(options) if option in values)
        texts.append(f"{name}({given})" if given else name)
    assert ff.evaluate(ROWS, label="y", score="p").metrics(texts, interval=None)["metric"].to_list() == texts


def test_the_default_metrics():
    defaults = "prevalence roc_auc average_precision log_loss brier accuracy precision recall specificity npv f1"
    assert set(defaults.split()) <= set(evaluation().metrics(interval=None)["metric"])


@pytest.mark.parametrize(
    "call",
    [
        "ev.metrics('recall', interval='bootstrap', resamples=100)",
        "ev.compare('recall', interval='bootstrap', resamples=100)",
        "ev.calibration(strategy='quantile')",
        "ev.calibration(strategy='isotonic')",
        "ev.calibration([0, 0.5, 1])",
        "ev.gaps('recall', reference='highest', contrast='ratio')",
        "ev.gaps('recall', reference={'g': 'a'})",
        "ROWS.select(ev.recalibration('isotonic', model='p'), smooth=ev.recalibration('smooth', model='p'))",
        "ROWS.select(ff.log_loss('late', 'p', scale='logit', missing='drop', direction='lower', weight='w'))",
        f"ROWS.select(ff.confusion('y', 'p', weight=None, {FLAGGING}))",
        "ROWS.select(ff.recall('y', 'p', scale='raw', threshold='q', value='w'))",
    ],
)
def test_a_released_value_of_an_option_is_still_taken(call):
    assert eval(call, {"ff": ff, "ROWS": ROWS, "ev": evaluation(by=())}).height > 0


# Tables. A column is Float64 unless it names a type. A Count is Int64, or Float64 with weights or estimated labels.

KEYS = "week:Int64 slice:String segment:String"
CELLS = "threshold tp:Count fp:Count fn:Count tn:Count"
VERDICTS = f"{KEYS} rule:String estimate lower upper verdict:String note:String"
TABLES = {
    "metrics('recall')": (
        f"{KEYS} metric:String estimate lower upper std_error no_skill rows:Int64 positives:Int64 note:String"
    ),
    "confusion()": f"{KEYS} {CELLS}",
    "confusion_matrix()": f"{KEYS} actual:String predicted:String count:Count",
    "sweep()": f"{KEYS} {CELLS} precision recall specificity f1",
    "roc_curve()": f"{KEYS} threshold fpr tpr",
    "roc_curve(interval=True)": f"{KEYS} threshold fpr tpr lower upper",
    "pr_curve()": f"{KEYS} threshold recall precision",
    "gain_curve()": f"{KEYS} threshold flag_rate recall lift",
    "decision_curve(0.3)": f"{KEYS} threshold net_benefit flag_all",
    "decision_curve(0.3, interval=True)": f"{KEYS} threshold net_benefit flag_all lower upper",
    "calibration()": f"{KEYS} bin_lower bin_upper rows:Int64 predicted observed lower upper",
    "calibration_curve()": f"{KEYS} predicted observed lower upper",
    "decomposition()": f"{KEYS} metric:String estimate miscalibration discrimination uncertainty note:String",
    "top_k(5)": f"{KEYS} k threshold tp precision recall lift",
    "sample_size('recall', width=0.1)": f"{KEYS} metric:String rows:Int64 positives:Int64 note:String",
    "choose_threshold(maximize='f1')": f"{KEYS} feasible:Boolean {CELLS} f1",
    "compare('recall')": f"{KEYS} reference:String metric:String difference lower upper std_error p_value note:String",
    "gaps('recall')": (
        f"{KEYS} metric:String estimate reference:String reference_estimate difference lower upper ratio p_value "
        "p_adjusted note:String"
    ),
    "fairness()": (
        "week:Int64 slice:String criterion:String difference lower upper ratio lowest:String highest:String note:String"
    ),
    "weak_slices('g')": f"{KEYS} rows:Int64 finding:String metric:String estimate reference_estimate p_adjusted",
    "check('recall > 0.5')": VERDICTS,
    "require('rows > 1')": VERDICTS,
    "pool('recall', over='week')": (
        "slice:String segment:String metric:String estimate lower upper prediction_lower prediction_upper tau "
        "i_squared groups:Int64 note:String"
    ),
    "changes('recall')": (
        "slice:String segment:String metric:String since:Int64 before after difference lower upper p_adjusted"
    ),
    "drift()": f"{KEYS} column:String psi noise_floor p_value p_adjusted note:String",
    "explain('recall')": f"{KEYS} metric:String mix within note:String",
}
THREE_CLASSES = {name: ff.classes({0: 1 - pl.col(name), 1: pl.col(name) / 2, 2: pl.col(name) / 2}) for name in "pq"}
DESIGNS = {
    "plain": {},
    "weights": {"weight": "w"},
    "classes": {"label": "kind", "score": THREE_CLASSES},
    "estimated": {"label": "late", "missing": "estimate"},
}
NOT_WITH_ESTIMATED_LABELS = ("interval=True", "sample_size")


def assert_keeps(schema, columns):
    """New columns may come anywhere, but the released ones keep their types and their order."""
    released = {name: dtype or "Float64" for name, dtype in re.findall(r"(\S+?)(?::([A-Z]\w+))?(?: |$)", columns)}
    assert [(name, str(dtype)) for name, dtype in schema.items() if name in released] == list(released.items())


@pytest.fixture(scope="module")
def evaluations():
    return {design: evaluation(**settings) for design, settings in DESIGNS.items()}


@pytest.mark.parametrize(
    ("design", "call"),
    [
        (design, call)
        for design in DESIGNS
        for call in TABLES
        if design != "estimated" or not any(each in call for each in NOT_WITH_ESTIMATED_LABELS)
    ],
)
def test_a_released_table_keeps_its_columns(evaluations, design, call):
    # The confusion matrix has no `class`.
    is_matrix = call == "confusion_matrix()"
    keys = "model:String class:String" if design == "classes" and not is_matrix else "model:String"
    is_fractional = design in ("weights", "estimated")
    columns = TABLES[call].replace("Count", "Float64" if is_fractional else "Int64")
    if design == "estimated" and call.startswith("metrics"):
        columns = columns.replace("note:", "labelled:Int64 note:")
    assert_keeps(eval(f"ev.{call}", {"ev": evaluations[design]}).schema, f"{keys} {columns}")


@pytest.mark.parametrize("settings", [{"label": "y"}, {"label": "late", "missing": "estimate", "digits": 2}])
def test_a_tally_keeps_its_columns(settings):
    assert_keeps(
        ff.tally(ROWS, score="p", by="g", **settings).schema,
        "model:String key:g:String label:String positive:Boolean cell:Int64 flagged:Boolean score_min score_max "
        "rows:Int64 weight weight_squared probability log_loss brier hinge_loss fourfold_tally:Int32 settings:String",
    )


def test_expressions_keep_their_names_and_types():
    found = ROWS.select(ff.confusion("y", "p"), ff.outcome("y", "p"), ff.recall("y", "p"))
    assert_keeps(found.unnest("confusion").schema, "tp:Int64 fp:Int64 fn:Int64 tn:Int64 recall")
    assert found.schema["outcome"] == pl.Enum(["TP", "FP", "FN", "TN"])


def test_the_names_of_rows(evaluations):
    found = evaluations["classes"].metrics("accuracy", interval=None)
    assert found.select("slice", "segment").row(0) == ("overall", "all")
    assert {"(macro)", "(weighted)", "(overall)"} <= set(found["class"])
    tags = evaluation(label={"a": "y", "b": 1 - pl.col("y")}, score=ff.classes({"a": "p", "b": 1 - pl.col("q")}))
    assert "(micro)" in tags.metrics("accuracy", interval=None)["class"]
    criteria = {"demographic_parity", "equal_opportunity", "equalized_odds", "predictive_parity"}
    assert criteria <= set(evaluations["plain"].fairness()["criterion"])


# Rules


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        ("recall >= 0.2", "pass"),
        ("recall>0.99", "fail"),
        ("recall <= 2e-1", "fail"),
        ("recall < .99", "pass"),
        ("recall ≥ 0.2", "pass"),
        ("recall ≤ 0.2", "fail"),
        (("recall", ">=", 0.2), "pass"),
        ((ff.fbeta.with_options(beta=2), "<", 0.2), "fail"),
        ("fbeta(beta=2, threshold=0.3) >= 0.2", "pass"),
        ("recall(value=w) >= 0.2", "pass"),
        *((f"{count} >= 1", "pass") for count in ("tp", "fp", "fn", "tn", "flagged", "rows", "positives")),
        ("change(roc_auc) >= -0.005", "fail"),
        ("ratio(flag_rate) >= 0.2", "pass"),
        ("gap(recall) <= 0.8", "pass"),
        ("psi <= 5", "pass"),
    ],
    ids=str,
)
def test_a_released_rule_is_read_alike(evaluations, rule, verdict):
    assert set(evaluations["plain"].check(rule)["verdict"]) == {verdict}


def test_the_other_verdicts():
    ev = ff.evaluate(label=[1, 0], score=[0.2, 0.1])
    assert ev.check("precision >= 0.5")["verdict"].to_list() == ["undecided"]
    assert "skipped" in evaluation().check("recall >= 0.2", min_rows=150)["verdict"]
    with pytest.raises(AssertionError, match="recall"):
        ev.require("recall >= 0.5")


# The command

SHARED_FLAGS = (
    "--label --score --classes --by --fold --slice --bands --weight --frequency --cluster --model --row-id --positive "
    "--flagged --scale --direction --threshold --inclusive --no-inclusive --missing --prevalence --level --encoding "
    "--sheet --no-header --join --on --define --where"
)
# Together, a subcommand's entries use every flag of its own, and every choice.
OWN_FLAGS = {
    "metrics": [
        "--metric recall --interval bootstrap --resamples 100 --seed 1 --format json",
        "--interval none --format markdown",
        "--interval analytic --format table",
    ],
    "compare": ["--metric recall --reference q --interval bootstrap --resamples 100 --seed 1", "--interval analytic"],
    "calibration": ["--bins 0,0.5,1 --strategy uniform", "--strategy quantile", "--strategy isotonic", "--smooth"],
    "confusion": [""],
    "pool": ["--metric recall --over week"],
    "sample-size": ["--metric recall --width 0.1"],
    "check": ["--require 'rows>1' --confident --baseline q --min-rows 5", "--require 'roc_auc>0' --reference q"],
    "threshold": ["--maximize recall --require 'fpr<0.5' --confident", "--minimize error_rate"],
    "sweep": ["--metric recall --thresholds 0.25,0.5", "--curve roc", "--curve decision"],
    "top-k": ["--k 10,20", "--share 0.1"],
    "gaps": [
        "--slice g --metric recall --reference g=a --contrast ratio",
        "--slice g --metric recall --reference highest --contrast difference",
    ],
    "fairness": ["--slice g --min-rows 5"],
    "weak-slices": ["--slice g --metric recall --depth 1 --min-rows 5 --fdr 0.1"],
    "changes": ["--metric recall --over week --fdr 0.1"],
    "drift": ["--by week --column w --reference 'week = 0' --bins 4"],
    "explain": ["--by week --slice g --metric recall --reference 'week = 0'"],
    "report": [
        "-o report.md --slice g --against g=a --title T --metric recall --require 'rows>1' --baseline q --min-rows 5",
        "--output report.md --require 'roc_auc>0' --reference q",
    ],
    "tally": ["-o tally.parquet --digits 2", "--output tally.parquet"],
}
WRITE_A_FILE = ("report", "tally")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run the installed command in this process, beside some files, and return its exit code."""
    monkeypatch.chdir(tmp_path)
    ROWS.write_csv("rows.csv")
    ROWS.select("y", "p").write_csv("bare.csv", include_header=False)
    ROWS.select("id", truth="y").write_csv("labels.csv")
    ROWS.unpivot(["p", "q"], index=["id", "y"]).write_csv("long.csv")
    (script,) = entry_points(group="console_scripts", name="fourfold")

    def exit_code(line):
        monkeypatch.setattr("sys.argv", ["fourfold", *shlex.split(line)])
        # The command tunes the garbage collector of its process.
        with patch("gc.set_threshold"), patch("gc.freeze"), pytest.raises(SystemExit) as exited:
            script.load()()
        return exited.value.code

    return exit_code


@pytest.mark.parametrize("command", OWN_FLAGS)
def test_a_subcommand_keeps_its_flags(run, capsys, command):
    assert run(f"{command} --help") == 0
    assert set(SHARED_FLAGS.split()) - set(re.findall(r"--[a-z-]+", capsys.readouterr().out)) == set()
    for flags in OWN_FLAGS[command]:
        output = "" if command in WRITE_A_FILE or "--format" in flags else "--format csv"
        assert run(f"{command} rows.csv --label y --score p --score q {flags} {output}") == 0, flags


@pytest.mark.parametrize(
    "line",
    [
        "--version",
        "-h",
        "metrics rows.csv --label y --score p --by week --slice g --bands w=2 --weight w --cluster id --level 0.9",
        "metrics rows.csv --label y --score p --fold week --frequency n --define 'n = week + 1' --where 'id > 5'",
        "metrics rows.csv --label y --score p --positive 0 --direction lower --scale raw --threshold 0.3 --inclusive",
        "metrics rows.csv --label y --score p --direction higher --scale p=logit --threshold p=0.3 --no-inclusive",
        "metrics rows.csv --label y --score g --flagged a --prevalence 0.1 --missing raise --encoding cp1252",
        "metrics rows.csv --label late --score p --missing drop --scale probability",
        "metrics rows.csv --label late --score p --missing estimate",
        "metrics rows.csv --label truth --score p --join labels.csv --on id",
        "metrics bare.csv --no-header --label 1 --score 2",
        "metrics long.csv --label y --score value --model variable --row-id id",
        "report rows.csv --label kind --classes week --focus 1 -o report.md",
    ],
)
def test_a_released_command_line_still_runs(run, line):
    assert run(line) == 0


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("--require 'recall >= 0.5'", 0),
        ("--require 'recall >= 0.99'", 1),
        ("--require 'recal >= 0.5'", 2),
        ("--require 'recall >= 0.5' --no-such-flag", 2),
        ("--require 'recall >= 0.81' --confident", 3),
        ("--require 'precision >= 0.5' --threshold 1", 3),
    ],
)
def test_exit_codes(run, flags, code):
    assert run(f"check rows.csv --label y --score p {flags}") == code
