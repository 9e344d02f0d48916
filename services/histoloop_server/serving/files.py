"""`ImageFile` to and from its message."""

from histoloop.v1 import features_pb2 as pb
from histoloop_server.image_file import ImageFile


def pack_file(file: ImageFile) -> pb.ImageFile:
    return pb.ImageFile(**vars(file))


def unpack_file(file: pb.ImageFile) -> ImageFile:
    return ImageFile(**{name: getattr(file, name) for name in ImageFile.__dataclass_fields__})
