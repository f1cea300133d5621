"""A finished report, and the ways to hand it on."""

import os
import secrets
import shutil
from dataclasses import dataclass, field
from html import escape
from pathlib import Path

from fourfold.errors import InputError


@dataclass(frozen=True)
class Report:
    """One HTML page that works offline. It shows itself in a notebook; `html` is its text."""

    title: str
    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page and return its path. An earlier file is replaced only once the new one is complete."""
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"`path` must name a file, such as 'report.html', not {path!r}.")
        given = Path(path).expanduser()
        # Renaming over a link would replace the link and leave the file it points to stale.
        target = given.resolve()
        if target.exists() and not target.is_file():
            raise InputError(f"{str(given)!r} is not a regular file. Give the name of one, such as 'report.html'.")
        if not target.parent.is_dir():
            raise InputError(
                f"Cannot write {str(given)!r}: there is no folder {str(target.parent)!r}. Create it first."
            )
        if target.exists() and target.stat().st_size and target.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{str(given)!r} exists, and only an .html file is replaced. Choose another path.")
        draft = target.with_name(f".fourfold-{secrets.token_hex(8)}.tmp")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.write(self.html.encode())
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        return given

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles, script and security policy apart from the notebook's.
        return (
            f'<iframe title="{escape(self.title)}" sandbox="allow-scripts" srcdoc="{escape(self.html)}" '
            'style="width: 100%; height: 800px; border: 0"></iframe>'
        )
