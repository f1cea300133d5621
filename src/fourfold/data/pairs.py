"""Count pairs of rows by the order of their scores, as the Mann-Whitney statistic does."""

from dataclasses import dataclass

import numpy as np

from fourfold.data.sample import Floats


@dataclass(frozen=True)
class ClassScores:
    """The rows of one class. A row may stand for several, whose scores lie from its `lowest` to its `highest`."""

    lowest: Floats
    highest: Floats
    mass: Floats

    def mass_under(self, scores: Floats, *, or_touching: bool) -> Floats:
        """For each score, the rows that lie wholly under it; or that reach down to it, at the least."""
        ends = self.lowest if or_touching else self.highest
        order = slice(None) if (ends[1:] >= ends[:-1]).all() else ends.argsort()
        places = ends[order].searchsorted(scores, "right" if or_touching else "left")
        return np.asarray(np.append(0, self.mass[order].cumsum())[places])


def auc_of_pairs(positives: ClassScores, negatives: ClassScores) -> float | None:
    """Rows whose ranges overlap count as tied. None without a pair."""
    if not (pairs := positives.mass.sum() * negatives.mass.sum()):
        return None
    under = negatives.mass_under(positives.lowest, or_touching=False)
    not_over = negatives.mass_under(positives.highest, or_touching=True)
    return float(((under + not_over) * positives.mass).sum() / (2 * pairs))
