"""The pages of the manual, and the examples in them."""

import ast
import re

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# Code, then perhaps what it prints, and a picture of the chart that it ends in. A block fenced as `py` is not run.
EXAMPLE = re.compile(
    r"(?s)```python\n(?P<code>.*?)```\n(?:\n```text\n(?P<shown>.*?)```\n)?(?:\n!\[[^]]*\]\((?P<picture>[^)]*)\))?"
)


def examples(page):
    return list(EXAMPLE.finditer(page.read_text("utf-8")))


def run(code, namespace):
    """As a notebook's cell: the value is that of its last line."""
    *first, last = ast.parse(code).body
    is_value = isinstance(last, ast.Expr)
    exec(compile(ast.Module(first if is_value else [*first, last], []), "example", "exec"), namespace)
    return eval(compile(ast.Expression(last.value), "example", "eval"), namespace) if is_value else None


def as_scripts(folder):
    """Each page's examples as one file, for a type checker."""
    for page in filter(examples, PAGES):
        name = re.sub(r"\W", "_", page.relative_to(ROOT).with_suffix("").as_posix())
        (folder / f"{name}.py").write_text("\n".join(each["code"] for each in examples(page)), "utf-8")
    return sorted(folder.glob("*.py"))
