"""What only a real process shows: pipes, terminals, exit codes and start-up."""

import errno
import io
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import redirect_stdout, suppress

import pytest

from fourfold.cli import main
from fourfold.cli.commands import app
from tests.cli.command import INCOME, SPAM, run, words

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes and terminals")

FOURFOLD = [sys.executable, "-m", "fourfold"]
COMMANDS = [name for name in app if not name.startswith("-")]


def test_a_pipe_in_and_the_verdict_out():
    command = [*FOURFOLD, *words("check - --label y --score p --slice g --require 'recall >= 0.9' --format csv")]
    ascii_locale = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, input="y,p,g\n1,0.2,Zoë\n".encode(), capture_output=True, env=ascii_locale)
    assert (done.returncode, done.stderr) == (1, b"")
    assert "Zoë" in done.stdout.decode()


@posix_only
@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["sweep", *INCOME, "--score p_hgb"], 0),
        (["check", *SPAM, "--require 'recall >= 0.9'"], 1),
        (["--help"], 0),
    ],
)
def test_a_closed_pipe_is_quiet_and_keeps_the_exit_code(arguments, code):
    reader, writer = os.pipe()
    os.close(reader)
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run([*FOURFOLD, *words(*arguments)], stdout=writer, stderr=subprocess.PIPE, env=buffered)
    os.close(writer)
    assert (done.returncode, done.stderr) == (code, b"")


@posix_only
def test_a_terminal_gets_progress_but_not_the_control_characters_in_a_file():
    screen, terminal = os.openpty()
    # Read by its name, the pipe can be opened only once.
    command = [*FOURFOLD, *words("check /dev/stdin --label y --score p --slice g --require 'recall >= 0.9'")]
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": os.environ.get("PYTHONPATH", ""), "TERM": "xterm"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        process.stdin.write(b"y,p,g\n1,0.9,\x1b]0;title\x07[/x]\n")
        process.stdin.close()
        shown = b""
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 0
    assert b"Reading" in shown
    assert "␛]0;title␇[/x]".encode() in shown


def in_shell(template: str, arguments: str, text: bytes = b"y,p\n1,0.9\n0,0.1\nNA,0.5\n") -> tuple[int, str]:
    command = template.format(shlex.join([*FOURFOLD, *words(arguments, "- --label y --score p --missing drop")]))
    done = subprocess.run(
        command, shell=True, input=text, capture_output=True, env=os.environ | {"PYTHONUNBUFFERED": ""}
    )
    return done.returncode, done.stderr.decode()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize(
    ("redirection", "metric", "code"),
    [("2>/dev/full", "recall", 0), ("2>/dev/full", "recal", 2), ("2>&-", "recall", 0)],
)
def test_messages_that_cannot_be_written_keep_the_exit_code(redirection, metric, code):
    assert in_shell("{} " + redirection, f"check --require '{metric} > 0.5'") == (code, "")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize(("redirection", "cause"), [(">&-", "it is closed"), (">/dev/full", "No space left on device")])
def test_a_table_that_cannot_be_written(redirection, cause):
    outcome = in_shell("{} " + redirection, "check --require 'recall > 0.5'", b"y,p\n1,0.9\n")
    assert outcome == (2, f"Error: Cannot write to standard output: {cause}.\n")


@posix_only
def test_a_tally_past_the_limit_on_file_size(tmp_path):
    outcome = in_shell("ulimit -f 1; {}", f"tally -o {tmp_path}/t.parquet", b"y,p\n1,0.9\n")
    assert outcome == (2, f"Error: Cannot write '{tmp_path}/t.parquet': File too large.\n")
    assert not list(tmp_path.iterdir())


@posix_only
@pytest.mark.parametrize(("command", "name"), [("tally", "t.parquet"), ("report", "r.html")])
def test_sigterm_during_a_write_leaves_nothing(tmp_path, command, name):
    script = (
        "import os, signal, sys; from fourfold.cli import main; replace = os.replace\n"
        "os.replace = lambda old, new: signal.raise_signal(15) if str(new) == sys.argv[-1] else replace(old, new)\n"
        "main()"
    )
    arguments = words(command, "- --label y --score p -o", tmp_path.resolve() / name)
    done = subprocess.run([sys.executable, "-c", script, *arguments], input=b"y,p\n1,0.9\n0,0.1\n", capture_output=True)
    assert (done.returncode, done.stderr) == (-signal.SIGTERM, b"")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("platform", "code"), [("win32", 1), ("linux", 2)])
def test_windows_reports_a_closed_pipe_as_an_invalid_argument(monkeypatch, platform, code):
    class ClosedPipe(io.StringIO):
        def write(self, _):
            monkeypatch.setattr(sys, "platform", platform)
            raise OSError(errno.EINVAL, "Invalid argument")

    with redirect_stdout(ClosedPipe()):
        assert main(words("check", *SPAM, "--require 'recall >= 0.9'")) == code


def test_a_file_on_standard_input_is_not_overwritten(tmp_path):
    path = tmp_path / "data.html"
    path.write_text("y,p\n1,0.9\n0,0.1\n")
    with path.open() as stdin:
        command = [*FOURFOLD, *words("report - --label y --score p -o", path)]
        done = subprocess.run(command, stdin=stdin, capture_output=True)
    assert done.returncode == 2
    assert path.read_text() == "y,p\n1,0.9\n0,0.1\n"


def test_help_loads_no_slow_library():
    script = "import sys; from fourfold.cli import main; main(['report', '--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "cyclopts" in loaded
    assert not {"altair", "fastexcel", "jinja2", "pandera", "polars", "scipy"} & set(loaded)


def test_a_job_loads_pandas_only_for_a_file_that_needs_it(tmp_path):
    pandas = pytest.importorskip("pandas")
    months = pandas.PeriodIndex(["2026-01", "2026-01", "2026-02", "2026-02"], freq="M")
    rows = pandas.DataFrame({"y": [0, 1, 0, 1], "p": [0.1, 0.9, 0.2, 0.7], "month": months})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    rows.to_parquet(tmp_path / "rows.parquet")
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import fourfold.__main__ as m; m.run()"
    for name, extras in {"rows.csv": set(), "rows.parquet": {"pandas"}}.items():
        command = [sys.executable, "-c", script, *words("metrics", tmp_path / name, "--label y --score p --by month")]
        printed = subprocess.run([*command, "--format", "json"], capture_output=True, text=True, check=True).stdout
        table, _, loaded = printed.rstrip().rpartition("\n")
        assert {row["month"] for row in json.loads(table)} == {"2026-01", "2026-02"}
        assert {"pandera", "pandas", "hypothesis"} & set(loaded.split()) == {"pandera", *extras}


def examples(text: str) -> list[list[str]]:
    return [shlex.split(line)[1:] for line in re.findall(r"^ *(fourfold .*--label.*)", text.replace("\\\n", ""), re.M)]


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_examples_that_parse(command):
    found = examples(run(command, "--help").out)
    assert found
    for example in found:
        assert app.parse_args(example, exit_on_error=False)[0].__name__ == example[0].replace("-", "_")


@posix_only
@pytest.mark.parametrize("patience", [0, 60])
def test_the_library_shows_progress_on_a_terminal_once_a_call_is_slow(patience):
    screen, terminal = os.openpty()
    program = (
        f"import fourfold as ff, fourfold.progress; fourfold.progress.PATIENCE = {patience}\n"
        "ff.evaluate(label=[0, 1], score=[0.2, 0.7]).metrics()"
    )
    subprocess.run([sys.executable, "-c", program], stderr=terminal, check=True)
    os.write(terminal, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(screen, 4096)
    os.close(terminal)
    os.close(screen)
    assert (b"Computing" in shown) == (not patience)
