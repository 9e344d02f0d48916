"""Which segments belong to which order, specimen and container."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from histoloop_server.hospital.hl7.encoding import Rejection, Segment

CANCELLING = ("CA", "OC", "CR", "DC", "OD", "DR", "RP", "RU")
MOST_PAIRS = 2000


@dataclass
class _Group:
    segments: list[Segment] = field(default_factory=list)
    specimens: list["_Group"] = field(default_factory=list)
    containers: list["_Group"] = field(default_factory=list)


def nest(segments: Sequence[Segment], is_specimen_first: bool) -> list[tuple[Segment, list[list[Segment]]]]:
    """Each order's ORC, and for each of its containers the segments that apply to it, the nearest group first."""
    current = header = _Group()
    orders: list[_Group] = []
    specimen = None
    for each in _without_prior_results(segments, is_specimen_first):
        if each.name == "ORC":
            if not is_specimen_first:
                specimen = None
            orders.append(current := _Group(specimens=[specimen] if specimen else []))
        elif each.name == "SPM":
            current = specimen = _Group()
            if not is_specimen_first:
                if not orders:
                    raise Rejection("An SPM comes before any ORC. Put it after its order, or send OML^O33.")
                orders[-1].specimens.append(specimen)
        elif each.name == "SAC" and specimen:
            specimen.containers.append(current := _Group())
        current.segments.append(each)
    if not orders:
        raise Rejection("The message has no order. Send an ORC for each, with NW or CA in ORC-1.")
    if sum(len(each.containers) or 1 for order in orders for each in order.specimens or [order]) > MOST_PAIRS:
        raise Rejection(f"The message has over {MOST_PAIRS} pairs of an order and a container. Split it.")
    return [
        (
            order.segments[0],
            [
                [*container.segments, *each.segments, *order.segments, *header.segments]
                for each in order.specimens or [_Group()]
                for container in each.containers or [_Group()]
            ],
        )
        for order in orders
    ]


def _without_prior_results(segments: Sequence[Segment], is_specimen_first: bool) -> list[Segment]:
    kept: list[Segment] = []
    orc = None
    depth, has_patient, has_request, is_prior, expects_prior = 0, False, False, False, False
    for each in segments:
        if depth or each.name == "SGH":
            depth += (each.name == "SGH") - (each.name == "SGT")
            continue
        if each.name in ("PID", "PV1") and orc:
            is_prior = expects_prior = True
        elif each.name == "PID":
            if has_patient:
                raise Rejection("The message has two patients (PID). Send one message for each.")
            has_patient = True
        elif each.name == "ORC":
            is_prior = each.text(1) in ("PR", "RE")
            if expects_prior and not is_prior:
                raise Rejection(
                    "An order follows a later PID or PV1, so there may be two patients. "
                    "Send one message for each, and mark prior results with PR in ORC-1."
                )
            orc, has_request, expects_prior = each, False, False
        elif each.name == "OBR":
            is_reported = each.text(25) in ("F", "C") and orc is not None and orc.text(1) not in CANCELLING
            if is_reported and not has_request and orc is not None and orc in kept:
                del kept[kept.index(orc) :]
            is_prior |= has_request or is_reported
            has_request, expects_prior = True, False
        elif each.name == "SPM" and is_specimen_first:
            is_prior = False
        if not is_prior:
            kept.append(each)
    if depth:
        raise Rejection("An SGH has no SGT, so the prior results have no end. Close the group.")
    return kept
