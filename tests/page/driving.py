"""`histoloop label` as a process, and Chromium in front of it."""

import json
import shutil
import signal
import socket
import subprocess
import sys

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
LAPTOP = {"width": 1366, "height": 768}


def launch(playwright):
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


class Labelling:
    def __init__(self, workspace, *arguments):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.workspace, self.address = workspace, f"http://127.0.0.1:{port}"
        self._command = [sys.executable, "-m", "histoloop", "label", "--workspace", workspace, "--port", port]
        self.start(*arguments)

    def start(self, *arguments):
        command = [*self._command, "--no-browser", "--json", *arguments]
        self.process = subprocess.Popen(map(str, command), stdout=subprocess.PIPE, text=True)
        self.link = json.loads(self.process.stdout.readline())["link"]
        self.token = self.link.partition("=")[2]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.send_signal(signal.SIGTERM)
        self.process.communicate(timeout=60)


def on_show(page, other_than=""):
    """Waits for a picture, and gives its patch's id."""
    found = page.locator(f'.stage[data-patch]:not([data-patch=""], [data-patch="{other_than}"])')
    return found.get_attribute("data-patch", timeout=60_000)
