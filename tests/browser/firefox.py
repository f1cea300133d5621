"""Debian's Firefox, driven by WebDriver BiDi. Playwright needs a build of its own."""

import json
import shutil
import subprocess
from contextlib import contextmanager

from websockets.sync.client import connect


class Tab:
    def __init__(self, socket):
        self.socket = socket
        self.call("session.new", capabilities={})
        self.context = self.call("browsingContext.create", type="tab")["context"]

    def call(self, method, **params):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        reply = json.loads(self.socket.recv(timeout=90))
        assert reply["type"] == "success", reply
        return reply["result"]

    def goto(self, url):
        self.call("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def back(self):
        self.call("browsingContext.traverseHistory", context=self.context, delta=-1)

    def evaluate(self, expression):
        code = f"(async () => JSON.stringify(await ({expression}) ?? null))()"
        result = self.call("script.evaluate", expression=code, target={"context": self.context}, awaitPromise=True)
        assert result["type"] == "success", result
        return json.loads(result["result"]["value"])


@contextmanager
def firefox(profile):
    program = shutil.which("firefox-esr")
    assert program, "This test needs `firefox-esr` on the PATH."
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(line.split()[-1] for line in process.stderr if "BiDi listening" in line)
            with connect(f"{address}/session", proxy=None) as socket:
                yield Tab(socket)
        finally:
            process.kill()
