"""What the workers' clients share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

import grpc

from histoloop.transport.link import Link
from histoloop_server.orchestrator.workers.processes import locate

Stub = TypeVar("Stub")


class Worker(ABC, Generic[Stub]):
    def __init__(self, service: str, stub: Callable[[grpc.Channel], Stub], workspace: Path) -> None:
        self.service = service
        self.process = locate(service, workspace)
        self._link = Link(f"{service} service", stub, self.process.reach)

    @abstractmethod
    def device(self) -> str: ...
