"""A site with a real PACS, LIS sockets and a frozen model."""

import json
import os
import subprocess
import sys
from functools import partial

from histoloop.cli.main import main
from histoloop_server.hospital import inbox, site
from histoloop_server.hospital.destinations import destinations
from histoloop_server.hospital.hl7.mllp import Listener
from histoloop_server.hospital.outbox import Courier
from histoloop_server.hospital.routing import Router
from tests import made
from tests.cluster.programs import eventually, free_port
from tests.hospital.lis import exchange, order_message, segments
from tests.hospital.slides import write_scan

SITE = """
project = "{project}"
poll_s = 0.02
settle_s = 0.3
{more}

[[routes]]
model = "v1"
tests = ["HE"]
{route}

[orders]
port = {port}

[pacs]
url = "{pacs.url}"
user = "{pacs.user}"
password_env = "PACS_PASSWORD"

[lis]
host = "127.0.0.1"
port = {lis.port}

[fhir]
url = "{fhir.url}"
{tables}
"""


class Rig:
    def __init__(self, hl, workspace, project, folder, pacs, lis, fhir):
        self.hl, self.workspace, self.project, self.folder = hl, workspace, project, folder
        self.pacs, self.lis, self.fhir = pacs, lis, fhir
        self.port, self.file, self.listener = free_port(), folder / "site.toml", None
        self.configure()

    def configure(self, more="", tables="", route=""):
        parts = {"project": self.project.name, "more": more, "tables": tables, "route": route}
        self.file.write_text(SITE.format(**vars(self) | parts))
        self.site = site.read(self.file)

    def start(self):
        """In this process, a step at a time."""
        ledger, self.router = self.project.ledger, Router(self.hl, self.site)
        self.couriers = [Courier(ledger, name, each.send) for name, each in destinations(self.site).items()]
        self.listener = Listener("127.0.0.1", self.port, self.site.orders.fields, partial(inbox.accept, ledger))
        self.listener.start()
        return self

    def spawn(self, *program):
        command = program or ["-m", "histoloop", "hospital", "run", self.file, "--workspace", self.workspace]
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE, stderr=log, env=os.environ)
        process.stdout.readline()
        process.stdout.close()
        return process

    def order(self, slides, **details):
        """Gives the acknowledgement's code."""
        return (segments(exchange(self.port, order_message(slides, **details)), "MSA") or [["", ""]])[0][1]

    def scan(self, slide, seed=0, **details):
        return write_scan(self.folder / "scans", made.striped_slide(seed=seed), slide, **details)

    def orders(self):
        return {work.order.slide: work for work in inbox.find(self.project.ledger)}

    def states(self):
        return {slide: work.state for slide, work in self.orders().items()}

    def pending(self):
        return self.project.ledger.find("delivery", ["pending"])

    def until(self, condition):
        def step():
            self.router.step()
            for courier in self.couriers:
                courier.deliver()
            return condition()

        eventually(step)

    def settle(self, **states):
        self.until(lambda: self.states() == states and not self.pending())

    def statuses(self):
        return [segments(text, "OBR")[0][25] for text in self.lis.received]

    def command(self, capsys, *words):
        code = main(["hospital", words[0], str(self.file), *words[1:], "--workspace", str(self.workspace), "--json"])
        return code, json.loads(capsys.readouterr().out)
