"""The README and the docs run as written, and stay in step with the code."""

import re

import altair as alt
import pytest

import fourfold as ff
from tests.docs.generated import GENERATED, current
from tests.docs.pages import PAGES, examples, run
from tests.support import ROOT


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run_outside_a_clone_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        value = run(example["code"], namespace)
        assert capsys.readouterr().out == (example["shown"] or "")
        assert not example["picture"] or isinstance(value, alt.TopLevelMixin | ff.Report)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", GENERATED, ids=lambda page: page.name)
def test_generated_tables_are_current(page):
    assert page.read_text("utf-8") == current(page), "Run: python -m tests.docs.refresh"


def test_the_reference_has_every_chart_and_every_public_name():
    charts, api = ((ROOT / f"docs/reference/{name}.md").read_text("utf-8") for name in ("charts", "api"))
    plots = ff.evaluate(label=[0, 1], score=[0.1, 0.9]).plot
    assert [name for name in dir(plots) if not name.startswith("_") and f"plot.{name}(" not in charts] == []
    names = {name for name in ff.__all__ if not isinstance(getattr(ff, name), ff.Metric) and "Options" not in name}
    assert {name for name in names if not re.search(rf"\.{name}\b", api)} == set()


def test_the_site_and_the_readme_list_every_page():
    lists = [(ROOT / name).read_text("utf-8") for name in ("zensical.toml", "README.md")]
    pages = [page.relative_to(ROOT / "docs").as_posix() for page in PAGES[1:]]
    assert [page for page in pages if not all(page in each for each in lists)] == []


def test_ci_runs_the_test_command_of_the_readme():
    (command,) = re.findall(r"(?m)^python -m venv.*pytest.*", (ROOT / "README.md").read_text("utf-8"))
    assert f"{command} || exit" in (ROOT / ".ci" / "run").read_text("utf-8").splitlines()
