"""The README and the docs run as written, and stay in step with the code."""

import re
import shutil

import pytest

from tests.docs.metrics_page import PAGE, current_page
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    """A block fenced as `py` needs something that the tests lack, such as a Spark cluster."""
    return re.findall(r"(?s)```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", page.read_text("utf-8"))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "reports", tmp_path / "reports")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code, shown in blocks(page):
        exec(compile(code, page.name, "exec"), namespace)
        assert capsys.readouterr().out == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_table_of_metrics_is_current():
    assert PAGE.read_text("utf-8") == current_page(), "Run: python -m tests.docs.metrics_page"


def test_ci_runs_the_test_command_of_the_readme():
    (command,) = re.findall(r"(?m)^python -m venv.*pytest.*", (ROOT / "README.md").read_text("utf-8"))
    assert f"{command} || exit" in (ROOT / ".ci" / "run").read_text("utf-8").splitlines()
