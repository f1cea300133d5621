"""Checks and long jobs. `nox` alone runs the quick ones; `nox --list` shows all."""

import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.download_python = "never"
nox.options.error_on_missing_interpreters = True
nox.options.sessions = ["lint", "types", "tests"]

# The tests that lean hardest on other libraries: every reference value, awkward input, schema, plan and file format.
ON_OTHER_VERSIONS = (
    "tests/evaluation",
    "tests/inputs/test_input_schema.py",
    "tests/tables/test_lazy.py",
    "tests/tallies/test_tally.py::TestDuckDB::test_an_exact_tally_equals_the_rows",
    "tests/cli/readers/test_formats.py",
    "tests/cli/test_output.py::test_report",
    "tests/test_released.py",
)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests, the doctests and the examples in the README and docs."""
    session.install("-e", ".[test]")
    session.run("pytest", "-n", "auto", *session.posargs)


@nox.session
def laws(session: nox.Session) -> None:
    """Hold every table to the laws in every allowed pair of modes. The tests do so for each mode, and a few pairs."""
    session.install("-e", ".[test]")
    session.run("pytest", "tests/laws/test_forms.py", "-m", "", "-q", "-n", "auto", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, formatting and the order of the layers."""
    session.install("-e", ".", "ruff~=0.17.8", "import-linter")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("lint-imports")


@nox.session
def types(session: nox.Session) -> None:
    """Run mypy --strict on the source."""
    session.install("-e", ".[duckdb]", "mypy~=2.5.0", "scipy-stubs")
    session.run("mypy", "--strict")


@nox.session
def docs(session: nox.Session) -> None:
    """Run the manual's examples, have pyright check them, and build the site in site/. A broken link fails."""
    session.install("-e", ".[test]", "zensical~=0.1.6", "mkdocstrings-python", "pyright[nodejs]", "ruff")
    session.run("pytest", "-q", "tests/docs/test_docs.py", "tests/cli/test_manual.py")
    with TemporaryDirectory() as folder:
        write = "import pathlib, sys, tests.docs.pages as pages; pages.as_scripts(pathlib.Path(sys.argv[1]))"
        session.run("python", "-c", write, folder)
        session.run("pyright", "--level", "error", folder)
    session.run("zensical", "build", "--clean", "--strict")


@nox.session
def package(session: nox.Session) -> None:
    """Install a built wheel, then the last commit by its git URL, and write a report outside the checkout."""
    checkout = Path.cwd()
    with TemporaryDirectory() as outside, session.chdir(outside):
        session.install("uv")
        session.run("uv", "build", "--quiet", "--out-dir", "dist", checkout)
        shutil.copy(checkout / "reports/spam/spam.csv", ".")
        (wheel,) = Path("dist").glob("*.whl")
        for name, requirement in {"wheel": str(wheel), "git": f"git+{checkout.as_uri()}"}.items():
            session.run("uv", "venv", "--quiet", name)
            session.run("uv", "pip", "install", "--quiet", "--python", name, requirement)
            command = Path(name, Path(session.bin).name, "fourfold").absolute()
            flags = ["--label", "is_spam", "--score", "pred", "--output", f"{name}.html"]
            session.run(command, "report", "spam.csv", *flags, external=True)
            if "0.823" not in re.sub(r"(?s)<script.*?</script>", "", Path(f"{name}.html").read_text("utf-8")):
                session.error(f"The report from the {name} install does not show the published AUC of 0.823.")


@nox.session(venv_backend="uv")
def lowest(session: nox.Session) -> None:
    """Run a part of the tests with the lowest declared version of each direct dependency. `-- tests` runs all."""
    session.install("--resolution", "lowest-direct", "-r", "pyproject.toml", "--extra", "test", "-e", ".")
    session.run("pytest", "-q", *(session.posargs or ON_OTHER_VERSIONS))


@nox.session(python="3.13")
def newest(session: nox.Session) -> None:
    """Run that part on the newest supported Python, which must be on the PATH."""
    session.install("-e", ".[test]")
    session.run("pytest", "-q", *(session.posargs or ON_OTHER_VERSIONS))


@nox.session
def spark(session: nox.Session) -> None:
    """Run the tally on a local Spark. Needs Java 17 or later."""
    session.install("-e", ".[test,spark]")
    session.run("pytest", "tests/spark", *session.posargs)


@nox.session
def simulation(session: nox.Session) -> None:
    """Measure coverage and error rates. `-- --quick` runs fewer samples, and of the grid the hardest designs."""
    session.install("-e", ".[test]")
    session.run("pytest", "tests/simulation", "-s", *session.posargs)


@nox.session
def bench(session: nox.Session) -> None:
    """Time fourfold beside its peers. Name the suites after `--`; `-- --help` lists them."""
    session.install("-e", ".[test]", "fairlearn", "polars-ds", "rapidstats", "polarbearings")
    session.run("python", "-m", "tests.benchmarks", *session.posargs)


@nox.session
def browser(session: nox.Session) -> None:
    """Drive the report in Chromium and firefox-esr, which must be on the PATH."""
    session.install("-e", ".[test]", "playwright>=1.50", "websockets>=15")
    session.run("pytest", "tests/browser", *session.posargs)
