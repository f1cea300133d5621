"""Which columns hold the truth and the predictions, from --label and from --score or --classes."""

import re
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import fourfold as ff
from fourfold.cli.flags import Flags, cells_of
from fourfold.cli.readers import one_spelling
from fourfold.errors import InputError, listing

# One column, or one for each class.
Named: TypeAlias = str | dict[str, str]


@dataclass(frozen=True)
class Outcomes:
    label: Named | None
    # The names of the label's columns in their own file.
    stored: tuple[str, ...]
    scores: tuple[str, ...]
    # Of --classes, by name.
    models: dict[str | None, Named]

    @classmethod
    def of(cls, flags: Flags) -> Self:
        if flags.score and flags.classes:
            raise InputError("Give --score for two classes or --classes for more, but not both.")
        for flag, value in {"--positive": flags.positive, "--flagged": flags.flagged}.items():
            if flags.classes and value is not None:
                raise InputError(f"With --classes, each class is the positive one in turn. Leave out {flag}.")
        if flags.positive is not None and not flags.label:
            raise InputError("--positive names a class of the label. Give --label too.")
        if len(set(flags.score)) < len(flags.score):
            raise InputError(f"--score names a column twice: {listing(flags.score)}. Name each once.")
        models = _models(flags.classes)
        label = (_named(flags.label, "--label") if models else flags.label) if flags.label else None
        stored, taken = _columns(label), {*flags.score, *(name for each in models.values() for name in _columns(each))}
        if models and flags.join is None and (both := taken.intersection(stored)):
            raise InputError(f"--label and --classes both name {min(both)!r}. Give the predictions' own columns.")
        # A file of solutions often gives its label the name that a submission gives its score.
        here = {name: f"{name} (joined)" if flags.join is not None and name in taken else name for name in stored}
        label = {each: here[name] for each, name in label.items()} if isinstance(label, dict) else here.get(label or "")
        return cls(label, stored, flags.score, models)

    @property
    def names(self) -> list[str]:
        return [
            *_columns(self.label),
            *self.scores,
            *(name for each in self.models.values() for name in _columns(each)),
        ]

    @property
    def to_read(self) -> dict[str, Any]:
        """Arguments of `Columns`."""
        by_class = [each for each in self.models.values() if isinstance(each, dict)]
        indicators = self.label if isinstance(self.label, dict) else {}
        return {
            "label": None if indicators else self.label,
            "indicators": tuple(indicators.values()),
            "scores": self.scores or tuple(name for each in by_class for name in each.values()),
            "predictions": tuple(each for each in self.models.values() if isinstance(each, str)),
            "classes": tuple(by_class[0] if by_class else indicators),
        }

    @property
    def roles(self) -> dict[str, Any]:
        """Arguments of `evaluate`."""
        models = {name: ff.classes(each) for name, each in self.models.items()}
        return {"label": self.label, "score": models.get(None) or models or list(self.scores)}


def _columns(named: Named | None) -> tuple[str, ...]:
    return () if named is None else (named,) if isinstance(named, str) else tuple(named.values())


def _models(entries: tuple[str, ...]) -> dict[str | None, Named]:
    models: dict[str | None, Named] = {}
    for entry in entries:
        prefix = re.match(r'\s*([^,=:"]+?)\s*:', entry)
        named = _named(entry[prefix.end() :].strip() if prefix else entry, "--classes")
        name = prefix[1] if prefix else named if isinstance(named, str) else None
        if name in models or (name is None and len(entries) > 1):
            raise InputError("Give each --classes a model's name of its own, as in --classes old:cat=p1,dog=p2.")
        models[name] = named
    return models


def _named(entry: str, flag: str) -> Named:
    cells = [cell for cell in cells_of(entry) if cell]
    if len(cells) == 1 and ("=" not in entry or entry.startswith('"')):
        return cells[0]
    # The last sign parts them, since a class such as <=50K may hold one.
    parts = [cell.rpartition("=") for cell in cells]
    found = {one_spelling(name or column): column.strip() for name, _, column in parts}
    if len(cells) < 2 or not all(found.values()) or len({*found.values()}) < len(cells):
        raise InputError(
            f"{flag} takes a column of its own for each class, as in cat=p1,dog=p2,bird=p3, not {entry!r}."
        )
    return found
