"""`Points` to and from its message."""

from histoloop.transport.tensors import pack, unpack
from histoloop.v1 import tensor_pb2 as pb
from histoloop_server.points import Points


def pack_points(points: Points) -> pb.Points:
    return pb.Points(unit=pack(points.unit), smooth=pack(points.smooth), novelty=pack(points.novelty))


def unpack_points(points: pb.Points) -> Points:
    return Points(unpack(points.unit), unpack(points.smooth), unpack(points.novelty))
