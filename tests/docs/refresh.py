"""Rewrite what the docs take from the code: `python -m tests.docs.refresh`. Read the difference afterwards."""

import io
import re
from contextlib import chdir, redirect_stdout
from functools import partial
from tempfile import TemporaryDirectory

import altair as alt

from tests.cli.command import run as run_command
from tests.docs.generated import GENERATED, current
from tests.docs.pages import EXAMPLE, PAGES, run
from tests.support import ROOT


def with_output(page, namespace, example):
    with redirect_stdout(io.StringIO()) as printed:
        value = run(example["code"], namespace)
    if example["picture"] and isinstance(value, alt.TopLevelMixin):
        value.save(page.parent / example["picture"], scale_factor=1.3)
    if example["shown"] is None:
        return example[0]
    start, end = (each - example.start() for each in example.span("shown"))
    return example[0][:start] + printed.getvalue() + example[0][end:]


def with_command_output(session):
    with chdir(ROOT):
        printed = run_command(session[1].replace("\\\n", "")).out
    return f"```console\n$ fourfold {session[1]}\n{printed}```"


if __name__ == "__main__":
    for page in PAGES:
        text = current(page) if page in GENERATED else page.read_text("utf-8")
        with TemporaryDirectory() as folder, chdir(folder):
            text = EXAMPLE.sub(partial(with_output, page, {}), text)
        page.write_text(re.sub(r"(?s)```console\n\$ fourfold (.*?)(?<!\\)\n.*?```", with_command_output, text), "utf-8")
