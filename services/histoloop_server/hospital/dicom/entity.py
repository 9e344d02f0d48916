"""What both ends of an association share."""

import logging

from pydicom.uid import UID
from pynetdicom import AE

from histoloop.errors import InvalidInput

TIMEOUT_S = 30
OUT_OF_RESOURCES = 0xA700
VERIFICATION = UID("1.2.840.10008.1.1")
_TRANSFER_TIMEOUT_S = 300

# At every level, its messages can quote a data set.
logging.getLogger("pynetdicom").setLevel(logging.CRITICAL + 1)


def application_entity(title: str) -> AE:
    try:
        entity = AE(title)
    except ValueError:
        raise InvalidInput(f"{title!r} is not an AE title. Use 1 to 16 ASCII characters, with no backslash.") from None
    entity.connection_timeout = entity.acse_timeout = TIMEOUT_S
    entity.dimse_timeout = entity.network_timeout = _TRANSFER_TIMEOUT_S
    return entity
