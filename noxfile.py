"""Checks and long jobs. `nox` alone runs the quick ones; `nox --list` shows all."""

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.download_python = "never"
nox.options.error_on_missing_interpreters = True
nox.options.sessions = ["lint", "types", "tests"]


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests, the doctests and the examples in the README and docs."""
    session.install("-e", ".[test]")
    session.run("pytest", "-n", "auto", *session.posargs)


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
