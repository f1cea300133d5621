"""Each job in each tool's own idiom. A function returns a few numbers, by which the answers are compared."""

import numpy as np
import polars as pl

SIX = ["roc_auc", "average_precision", "log_loss", "brier", "precision", "recall"]
Y, S = pl.col("y"), pl.col("s")


def keys(table):
    return ["g"] if "g" in table.collect_schema() else []


def arrays(table):
    return table["y"].to_numpy(), table["s"].to_numpy()


def aggregated(table, expressions):
    """The mean over the groups of each expression."""
    result = table.group_by("g").agg(expressions).drop("g") if keys(table) else table.select(expressions)
    return result.lazy().collect()


def mean_where_defined(rows):
    return np.ma.masked_invalid(rows).mean(axis=0).filled(np.nan)


def at_every_threshold(tp, fp):
    return [float(np.sum(np.asarray(tp, dtype=float))), float(np.sum(np.asarray(fp, dtype=float)))]


class Fourfold:
    def __init__(self):
        import fourfold

        self.ff = fourfold

    def _evaluate(self, table, **settings):
        return self.ff.evaluate(table, label="y", score="s", by=keys(table), **settings)

    def auc(self, table):
        return [table.select(self.ff.roc_auc("y", "s")).item()]

    def auc_of_arrays(self, table):
        return [self.ff.roc_auc.compute(*arrays(table))]

    def six_of_arrays(self, table):
        return [getattr(self.ff, name).compute(*arrays(table)) for name in SIX]

    def table_of_six(self, table, interval):
        return self._evaluate(table).metrics(SIX, interval=interval)

    def six(self, table, interval=None):
        result = self.table_of_six(table, interval).lazy().collect()
        return result.group_by("metric", maintain_order=True).agg(pl.mean("estimate"))["estimate"].to_list()

    def six_with_intervals(self, table):
        return self.six(table, "analytic")

    def sweep(self, table):
        return self._evaluate(table).sweep(metrics=[]).select(pl.sum("tp", "fp")).row(0)

    def weighted_auc(self, table):
        return self._evaluate(table, weight="w").metrics("roc_auc", interval=None)["estimate"].to_list()

    def bootstrap(self, table):
        return self._evaluate(table).metrics("roc_auc", interval="bootstrap", resamples=1000)["lower", "upper"].row(0)


class ScikitLearn:
    def __init__(self):
        from sklearn import metrics

        self.sk = metrics
        self.formulas = {
            "auc": metrics.roc_auc_score,
            "ap": metrics.average_precision_score,
            "log_loss": metrics.log_loss,
            "brier": metrics.brier_score_loss,
            "precision": lambda y, s: metrics.precision_score(y, s >= 0.5, zero_division=np.nan),
            "recall": lambda y, s: metrics.recall_score(y, s >= 0.5),
        }

    def _arrays(self, table):
        table = table.lazy().collect()
        parts = table.partition_by("g") if keys(table) else [table]
        return ((part["y"].to_numpy(), part["s"].to_numpy()) for part in parts)

    def auc(self, table):
        return [self.sk.roc_auc_score(*arrays(table))]

    auc_of_arrays = auc

    def six_of_arrays(self, table):
        return [each(*arrays(table)) for each in self.formulas.values()]

    def six(self, table):
        return mean_where_defined([[each(y, s) for each in self.formulas.values()] for y, s in self._arrays(table)])

    def sweep(self, table):
        counts = (self.sk.confusion_matrix_at_thresholds(y, s) for y, s in self._arrays(table))
        return np.sum([at_every_threshold(tp, fp) for _, fp, _, tp, _ in counts], axis=0)

    def weighted_auc(self, table):
        return [
            self.sk.roc_auc_score(table["y"].to_numpy(), table["s"].to_numpy(), sample_weight=table["w"].to_numpy())
        ]


class Fairlearn:
    def __init__(self):
        from fairlearn.metrics import MetricFrame

        self.frame, self.formulas = MetricFrame, ScikitLearn().formulas

    def six(self, table):
        y, s, g = (table[column].to_numpy() for column in "ysg")
        return self.frame(metrics=self.formulas, y_true=y, y_pred=s, sensitive_features=g).by_group.mean().to_list()


class PolarsDS:
    def __init__(self):
        import polars_ds

        self.pds = polars_ds

    def auc(self, table):
        return [table.select(self.pds.query_roc_auc("y", "s")).item()]

    def six(self, table):
        # It fails on Float32 scores.
        table = table.cast({"s": pl.Float64})
        losses = [self.pds.query_log_loss("y", "s").alias("log_loss"), self.pds.query_l2("y", "s").alias("brier")]
        result = aggregated(table, [self.pds.query_binary_metrics("y", "s").alias("all"), *losses]).unnest("all")
        return result.select("roc_auc", "avg_precision", *SIX[2:]).fill_nan(None).mean().row(0)

    def sweep(self, table):
        curve = self.pds.query_tpr_fpr("y", "s").alias("curve")
        sizes = {"positives": Y.cast(pl.Int64).sum(), "negatives": (1 - Y.cast(pl.Int64)).sum()}
        rows = table.group_by("g").agg(curve, **sizes).explode("curve") if keys(table) else table.select(curve, **sizes)
        counts = rows.unnest("curve").select(
            tp=pl.col("tpr") * pl.col("positives"), fp=pl.col("fpr") * pl.col("negatives")
        )
        return counts.sum().row(0)


class Rapidstats:
    def __init__(self):
        import rapidstats

        self.rs = rapidstats

    def auc(self, table):
        return [self.rs.metrics.roc_auc(table["y"], table["s"])]

    def _six(self, table):
        """It has no log loss, so Polars supplies that one."""
        metrics, y, s = self.rs.metrics, table["y"], table["s"]
        cells = metrics.confusion_matrix(y, s >= 0.5)
        log_loss = table.select(-pl.when(Y == 1).then(S).otherwise(1 - S).log().mean()).item()
        ranking = [metrics.roc_auc(y, s), metrics.average_precision(y, s)]
        return [*ranking, log_loss, metrics.brier_loss(y, s), cells.precision, cells.tpr]

    def six(self, table):
        table = table.lazy().collect()
        return mean_where_defined([self._six(part) for part in (table.partition_by("g") if keys(table) else [table])])

    def weighted_auc(self, table):
        return [self.rs.metrics.roc_auc(table["y"], table["s"], table["w"])]

    def bootstrap(self, table):
        lower, _, upper = self.rs.Bootstrap(iterations=1000, seed=0).roc_auc(table["y"], table["s"])
        return [lower, upper]


class Polarbearings:
    def __init__(self):
        import polarbearings

        self.pb = polarbearings

    def auc(self, table):
        return [table.select(self.pb.roc_auc("y", "s")).item()]

    def six(self, table):
        names = ["roc_auc", "average_precision", "log_loss", "brier_score", "precision", "recall"]
        return aggregated(table, [getattr(self.pb, name)("y", "s") for name in names]).mean().row(0)

    def sweep(self, table):
        return (
            self.pb.confusion_curve(table, "y", "s", by=keys(table) or None).collect().select(pl.sum("tp", "fp")).row(0)
        )

    def weighted_auc(self, table):
        return [table.select(self.pb.roc_auc("y", "s", weight="w")).item()]


TOOLS = {
    "fourfold": Fourfold,
    "scikit-learn": ScikitLearn,
    "fairlearn": Fairlearn,
    "polars-ds": PolarsDS,
    "rapidstats": Rapidstats,
    "polarbearings": Polarbearings,
}
