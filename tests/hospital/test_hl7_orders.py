import codecs
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from histoloop.errors import InvalidInput
from histoloop_server.hospital.hl7.acknowledgements import acknowledge
from histoloop_server.hospital.hl7.orders import Fields, Rejection, parse
from histoloop_server.hospital.records import Order
from tests.hospital.lis import line, order_message

ONE = order_message(["S1"])


def orders(content, **fields):
    return parse(content, Fields(**fields)).orders


def pairs(content, **fields):
    return [(each.number, each.slide) for each in orders(content, **fields)]


def test_every_part_of_an_order_is_read():
    content = order_message(["S1"], number="O1^LIS", patient_issuer="H&1.2.3&ISO", stain="HE^Haematoxylin")
    assert orders(content, stain="SPM-6") == [
        Order(
            "O1",
            "S1",
            "P1",
            False,
            "LIS",
            "LAB",
            "B1",
            "A1",
            "H",
            "TEST",
            "PATIENT",
            "19700101",
            "U",
            "HE",
            "Test HE",
            "L",
            "HE",
        )
    ]


@pytest.mark.parametrize("kind", ["OML^O21", "OML^O33", "ORM^O01"])
def test_twelve_slides_and_cancellations(kind):
    slides = [f"S{each}" for each in range(12)]
    assert pairs(order_message(slides, kind=kind)) == [("O1", each) for each in slides]
    for action in ("CA", "OC", "DC"):
        (order,) = orders(order_message([], kind=kind, action=action))
        assert (order.number, order.slide, order.is_cancelled) == ("O1", "", True)


def test_nesting_follows_the_message_type():
    extra = ["ORC|NW|O2", "OBR|1", "SPM|2|S2", "ORC|NW|O3", "OBR|1"]
    assert pairs(order_message(["S1"], kind="OML^O33", extra=extra)) == [("O1", "S1"), ("O2", "S1"), ("O3", "S2")]
    assert pairs(order_message(["S1"], extra=extra[:3])) == [("O1", "S1"), ("O2", "S2")]


def test_slides_in_containers_and_stains_in_observations():
    extra = ["SAC|||G1^LAB", "OBX|1|ST|OTHER||x", "OBX|2|CWE|STAIN||HE^H", "SAC|||G2^^1.2.3", "OBX|1|ST|STAIN||PAS"]
    found = orders(order_message(["B9"], extra=extra), slide="SAC-3", block="SPM-2", stain="OBX-5[STAIN]")
    assert [(each.slide, each.slide_issuer, each.block, each.stain) for each in found] == [
        ("G1", "LAB", "B9", "HE"),
        ("G2", "1.2.3", "B9", "PAS"),
    ]


@pytest.mark.parametrize(
    ("written", "spec", "expected"),
    [
        ("S1^F1&LAB", "SPM-2", ("S1", "")),
        ("S1^F1&LAB", "SPM-2.2", ("F1", "LAB")),
        ("^F1&&1.2.3&ISO", "SPM-2", ("F1", "1.2.3")),
        ("S1&LAB", "SPM-2.1.1", ("S1", "LAB")),
        ("S\\T\\1\\E\\F\\E\\\\XC3A9\\", "SPM-2", ("S&1\\F\\é", "")),
    ],
)
def test_identifiers_keep_their_own_issuers(written, spec, expected):
    (order,) = orders(order_message([], extra=[f"SPM|1|{written}"]), slide=spec)
    assert (order.slide, order.slide_issuer) == expected


def test_the_record_number_is_preferred():
    assert orders(order_message(["S1"], patient="000^^^^SS~P7"))[0].patient == "P7"


@pytest.mark.parametrize(
    "prior",
    [
        ["ORC|PR|OLD", "OBR|1|OLD"],
        ["PID|1||P2", "OBR|1|OLD"],
        ["OBR|2|OLD"],
        ["ORC|NW|OLD", line("OBR", _2="OLD", _25="F")],
        ["SGH|1", "PID|1||P2", "ORC|NW|OLD", "SPM|1|OLD", "SGT|1"],
    ],
)
def test_prior_results_are_not_orders(prior):
    content = order_message(["S1"], extra=[*prior, "SPM|1|OLD"][: 5 if prior[0] == "SGH|1" else None])
    content += b"ORC|NW|O2\rSPM|1|S2\r"
    assert pairs(content) == [("O1", "S1"), ("O2", "S2")]
    assert set(parse(content, Fields()).unread) == {each[:3] for each in prior} | {"SPM"}


def test_repeats_share_a_key():
    same = [
        order_message(["S1"], sent_at="2025"),
        codecs.BOM_UTF8 + ONE.replace(b"\r", b"\n"),
        ONE.replace(b"\r", b"\r\n"),
    ]
    assert len({parse(each, Fields()).key for each in [ONE, *same]}) == 1
    assert parse(order_message(["S2"]), Fields()).key != parse(ONE, Fields()).key


def test_character_sets_and_delimiters():
    assert orders(order_message(["É1"], charset="8859/1", codec="latin-1"))[0].slide == "É1"
    assert orders(order_message(["€1"], codec="cp1252"), charset="cp1252")[0].slide == "€1"
    assert orders(ONE.translate(bytes.maketrans(b"|^~\\&", b"!@*/$"))) == orders(ONE)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"SECRET", "MSH"),
        (ONE + ONE, "second MSH"),
        (order_message(["S1"], kind="ORU^R01"), "a result"),
        (order_message([]), "no slide in SPM-2"),
        (order_message(["SECRET", ""]), "no slide in SPM-2"),
        (order_message(["SECRET"], patient=""), "no patient in PID-3"),
        (order_message(["SECRET"], number=""), "no number in ORC-2"),
        (order_message(["SECRET" * 40]), "over 199"),
        (order_message(["S1"], extra=["PID|2||SECRET", "ORC|NW|O2", "SPM|1|S2"]), "two patients"),
        (ONE.replace(b"ORC", b"PID|2||SECRET\rORC"), "two patients"),
        (order_message(["S1"], action="SECRET"), "ORC-1"),
        (order_message(["S1"], charset="SECRET"), "MSH-18"),
        (order_message(["É"], codec="latin-1"), "not utf-8"),
    ],
)
def test_rejections_name_the_cause_and_no_value(content, cause):
    with pytest.raises(Rejection, match=cause) as caught:
        orders(content)
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize(
    "bad", [{"slide": ""}, {"block": "SPM.3"}, {"stain": "SPM-0"}, {"charset": "utf-16"}, {"test": 4}]
)
def test_a_bad_mapping_is_named(bad):
    with pytest.raises(InvalidInput, match=f"^{next(iter(bad))}: .* Write it like"):
        Fields(**bad)


PIECES = st.sampled_from(
    [b"|", b"^", b"\\", b"\r", b"\rORC|NW|1", b"\rSPM|", b"\rSAC|", b"\rPID|", b"\rOBR|", b"\rSGH|"]
)


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, len(ONE)), st.integers(0, 9), PIECES | st.binary(max_size=4)), max_size=5))
def test_damage_raises_only_rejections(edits):
    content = ONE
    for start, length, piece in edits:
        content = content[:start] + piece + content[start + length :]
    with suppress(Rejection):
        assert orders(content)
    acknowledge(content, Rejection("No."))
