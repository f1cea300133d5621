"""How models are told apart. The report's stylesheet takes its colours from here."""

from fourfold.inputs.limits import Limit

# The six of Okabe and Ito's colour-blind-safe hues that show on both white and black.
HUES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GREY, RULE_COLOR = "#868c96", "#d1495b"
# When the hues run out they repeat, with the next dash and shape.
DASHES = ([1, 0], [7, 3], [2, 2], [7, 3, 2, 3])
SHAPES = ("circle", "square", "diamond", "triangle-up")

DRAWN_MODELS = Limit("models to draw", len(HUES) * len(DASHES), "Evaluate fewer models at a time.")


def hue_of(index: int) -> int:
    return index % len(HUES)


def pattern_of(index: int) -> int:
    return index // len(HUES)
