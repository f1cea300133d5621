"""What fastexcel does not tell about an xlsx sheet: merged cells, totals rows and uncalculated formulas."""

import io
import posixpath
import re
from dataclasses import dataclass, field
from xml.etree import ElementTree
from zipfile import ZipFile

# fastexcel refuses a whole sheet for an error that is newer than these.
_NEWER_ERROR = re.compile(rb'(t="e"[^>]*>(?:(?!</(?:\w+:)?c>).)*?v>)#(?!DIV/0!|N/A|NAME|NULL|NUM|REF|VALUE)[^<]*', re.S)


@dataclass(frozen=True)
class Markup:
    """Rows and columns count from 0."""

    merged: list[tuple[range, range]] = field(default_factory=list)
    uncalculated: list[tuple[int, int]] = field(default_factory=list)
    # The row, and the columns of its table.
    totals: list[tuple[int, range]] = field(default_factory=list)


def with_older_errors(content: bytes) -> bytes:
    """Turn #SPILL!, #CALC! and their kin into #N/A."""
    with ZipFile(io.BytesIO(content)) as old, ZipFile(copy := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, _NEWER_ERROR.sub(rb"\1#N/A", old.read(name)) if "sheets/" in name else old.read(name))
    return copy.getvalue()


def markup(content: bytes, sheet: str) -> Markup:
    found = Markup()
    with ZipFile(io.BytesIO(content)) as archive:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        part = _part(archive, book, sheet)
        xml = archive.read(part)
        for link, target in _links(archive, part):
            table = ElementTree.fromstring(archive.read(target)) if link.get("Type", "").endswith("/table") else None
            if table is not None and table.get("totalsRowCount", "0") != "0":
                rows, columns = _span(table.attrib["ref"])
                found.totals.append((rows[-1], columns))
    if not re.search(rb"<(?:\w+:)?(?:f|mergeCell)\b", xml):
        return found
    # A library stores 0 or nothing for a formula's result, and asks the next program to calculate them all.
    is_stale = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
    row = -1
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        if element.tag.endswith("}mergeCell"):
            found.merged.append(_span(element.attrib["ref"]))
        elif element.tag.endswith("}row"):
            row, column = int(element.get("r", row + 2)) - 1, -1
            for cell in element.iterfind("{*}c"):
                column = _position(cell.attrib["r"])[1] if "r" in cell.attrib else column + 1
                value = cell.findtext("{*}v")
                if cell.find("{*}f") is not None and (
                    (is_stale and value == "0") or not (value or cell.get("t") == "str")
                ):
                    found.uncalculated.append((row, column))
            element.clear()
    return found


def _part(archive: ZipFile, book: ElementTree.Element, sheet: str) -> str:
    entry = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    return next(target for each, target in _links(archive, "xl/workbook.xml") if each.get("Id") == link)


def _links(archive: ZipFile, part: str) -> list[tuple[ElementTree.Element, str]]:
    """The relationships of a part of the archive, each with the path of its target."""
    folder, name = posixpath.split(part)
    listed = f"{folder}/_rels/{name}.rels"
    links = list(ElementTree.fromstring(archive.read(listed))) if listed in archive.namelist() else []
    return [(each, posixpath.normpath(posixpath.join(folder, each.attrib["Target"])).lstrip("/")) for each in links]


def _span(reference: str) -> tuple[range, range]:
    """The rows and the columns of a range such as `B2:D8`."""
    corners = reference.split(":")
    (top, left), (bottom, right) = _position(corners[0]), _position(corners[-1])
    return range(top, bottom + 1), range(left, right + 1)


def _position(reference: str) -> tuple[int, int]:
    """
    >>> _position("AB3")
    (2, 27)
    """
    letters = reference.rstrip("0123456789")
    column = sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters.upper())))
    return int(reference[len(letters) :]) - 1, column - 1
