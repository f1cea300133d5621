"""What there is to say about a result. A note has a kind, and stays data until a table is handed to its reader."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import polars as pl

from fourfold.data.sample import Indices, Mask
from fourfold.errors import Message, Wording, say

Kind: TypeAlias = Literal[
    "remark",
    # Why there is no value; and which rows, classes or folds a value leaves out.
    "undefined",
    "omitted",
    # The value is undefined through the model's own decisions, as precision is when nothing is flagged.
    "forfeited",
    # It rests on estimated labels: from the group's own, or from those of other groups. Those cannot pass a rule.
    "estimated",
    "borrowed",
    # The interval cannot be trusted, so no confident rule passes; or the value cannot, so no rule does.
    "doubtful",
    "biased",
]
# In a table, each row has a list of notes, or null. Notes that differ only in their figures share a template.
NOTES = pl.List(pl.Struct({"kind": pl.String, "text": pl.String, "template": pl.String}))
# The same, for one row that has been read into Python.
Listed: TypeAlias = Sequence[Mapping[str, Any]] | None


@dataclass(frozen=True, eq=False)
class Note:
    # The groups that it is for, or True for all.
    where: Mask | bool
    # An array among a message's arguments has a value for each group. Without a text, only the kind is kept.
    text: str | Message | None
    kind: Kind = "remark"

    def only(self, where: Mask | bool) -> Self:
        return replace(self, where=self.where & where)

    def moved(self, move: Callable[[Any], Any], groups: int) -> Self:
        """For other groups. `move` takes an array for this note's `groups` to one for those."""
        return replace(self, where=move(np.broadcast_to(self.where, groups)), text=_with_arrays(self.text, move))

    def within(self, template: str) -> Self:
        return replace(self, text=self.text and say(template, note=self.text))

    @property
    def varies(self) -> bool:
        """Whether its text differs between groups."""
        return any(True for _ in _arrays(self.text))

    def says_the_same(self, other: "Note") -> Mask | bool:
        """Where both apply, in the same words."""
        if (self.kind, _template(self.text)) != (other.kind, _template(other.text)):
            return False
        equal = [mine == theirs for mine, theirs in zip(_arrays(self.text), _arrays(other.text), strict=False)]
        return np.asarray(self.where & other.where & np.all(equal, axis=0))


def _template(text: str | Message | None) -> str | None:
    return text.template if isinstance(text, Message) else text


def _arrays(text: object) -> Iterator[Any]:
    if isinstance(text, np.ndarray):
        yield text
    for argument in text.arguments.values() if isinstance(text, Message) else ():
        yield from _arrays(argument)


def _with_arrays(text: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(text, Message):
        return replace(text, arguments={name: _with_arrays(each, change) for name, each in text.arguments.items()})
    return change(text) if isinstance(text, np.ndarray) else text


def doubt(where: Mask | bool, why: str | Message) -> Note:
    return Note(where, say("The interval cannot be trusted: {why}.", why=why), "doubtful")


def bias(where: Mask | bool, why: str) -> Note:
    return Note(where, say("The estimate cannot be trusted: {why}.", why=why), "biased")


def undefined(where: Mask | bool, text: str | Message | None) -> Note:
    return Note(where, text, "undefined")


def of_kind(notes: Iterable[Note], *kinds: Kind) -> list[Note]:
    return [note for note in notes if note.kind in kinds]


def any_applies(notes: Iterable[Note], groups: int) -> Mask:
    found = np.zeros(groups, dtype=bool)
    for note in notes:
        found |= note.where
    return found


def only(notes: Iterable[Note], where: Mask | bool) -> list[Note]:
    return [note.only(where) for note in notes]


def first_that_applies(where: Mask | bool, causes: Iterable[Note]) -> list[Note]:
    notes: list[Note] = []
    for cause in causes:
        notes.append(cause.only(where))
        where = where & np.logical_not(cause.where)
    return notes


def listed(rows: Sequence[Iterable[Note]], groups: int, wording: Wording) -> pl.Series:
    """A column of `NOTES`, for a table that has these rows for each group in turn."""
    places: list[Indices] = []
    kinds: list[str] = []
    worded: list[str | None] = []
    templates: list[str | None] = []
    for row, notes in enumerate(rows):
        for note, chosen in _shown(notes, groups):
            places.append(chosen * len(rows) + row)
            kinds += [note.kind] * len(chosen)
            templates += [_template(note.text) if note.varies else None] * len(chosen)
            if note.varies:
                worded += [wording.of(_with_arrays(note.text, itemgetter(group))) for group in chosen.tolist()]
            else:
                worded += [wording.of(note.text) if note.text else None] * len(chosen)
    if not places:
        return pl.Series("note", dtype=NOTES).extend_constant(None, groups * len(rows))
    entries = pl.DataFrame({"place": np.concatenate(places), "kind": kinds, "text": pl.Series(worded, dtype=pl.String)})
    entries = entries.with_columns(template=pl.Series(templates, dtype=pl.String))
    lists = entries.group_by("place", maintain_order=True).agg(note=pl.struct("kind", "text", "template"))
    index = np.full(groups * len(rows), lists.height)
    index[lists["place"].to_numpy()] = np.arange(lists.height)
    return lists["note"].extend_constant(None, 1).gather(index)


def _shown(notes: Iterable[Note], groups: int) -> Iterator[tuple[Note, Indices]]:
    """Each note with its groups. One reason for distrust is enough of either kind, and a bias comes last."""
    said: dict[Kind, Mask] = {"doubtful": np.zeros(groups, dtype=bool), "biased": np.zeros(groups, dtype=bool)}
    for note in sorted(
        (each for each in notes if np.count_nonzero(each.where)), key=lambda each: each.kind == "biased"
    ):
        where = np.broadcast_to(note.where, groups)
        if note.kind in said:
            where, said[note.kind] = where & ~said[note.kind], where | said[note.kind]
        if len(chosen := np.flatnonzero(where)):
            yield note, chosen


def joined(*lists: pl.Expr) -> pl.Expr:
    """Several columns of `NOTES` as one."""
    return pl.concat_list(each.fill_null(pl.lit([], NOTES)) for each in lists)


def remark(where: pl.Expr, text: pl.Expr, template: str | None = None) -> pl.Expr:
    """A column of `NOTES`, for a table that is still a plan."""
    return pl.when(where).then(
        pl.concat_list(pl.struct(kind=pl.lit("remark"), text=text, template=pl.lit(template, pl.String)))
    )


def has_note(*kinds: Kind) -> pl.Expr:
    is_of_kind = pl.element().struct["kind"].is_in(list(kinds))
    return pl.col("note").list.eval(is_of_kind).list.any().fill_null(False)


IS_UNTRUSTED = has_note("doubtful", "biased")
_SENTENCES = pl.col("note").list.eval(pl.element().struct["text"]).list.join(" ")
# The column as its reader gets it.
WORDED = pl.when(_SENTENCES != "").then(_SENTENCES).alias("note")


def texts(notes: Listed) -> list[str]:
    return [note["text"] for note in notes or () if note["text"]]


def has_kind(notes: Listed, *kinds: Kind) -> bool:
    return any(note["kind"] in kinds for note in notes or ())
