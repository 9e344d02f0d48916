"""The two services that a worker answers."""

from collections.abc import Callable
from typing import Generic

import grpc

from histoloop.transport.link import Stub
from histoloop.v1.worker_pb2_grpc import WorkerServiceStub

# One shard waits at each replica, so that its cores never do.
SHARDS_PER_REPLICA = 2


class Stubs(Generic[Stub]):
    def __init__(self, stub: Callable[[grpc.Channel], Stub], channel: grpc.Channel) -> None:
        self.own, self.common, self.channel = stub(channel), WorkerServiceStub(channel), channel
