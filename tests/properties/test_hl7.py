from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import histoloop
from histoloop_server.hospital.hl7.acknowledgements import acknowledge, confirm
from histoloop_server.hospital.hl7.encoding import CHARSETS, escape, read, segment
from histoloop_server.hospital.hl7.mllp import _Frames
from histoloop_server.hospital.hl7.orders import Fields, Rejection, parse
from histoloop_server.hospital.records import Refused
from tests.hospital.lis import frame, order_message
from tests.properties.damage import damaged_bytes, promptly, read_or_refused

ONE = order_message(["S1"])
HEADER, PATIENT, *_ = ONE.splitlines(keepends=True)
SLIDES = [f"S{number}" for number in range(1000)]
IDS = st.text("aX0.|^~\\&\r\n\x0b\x1c", min_size=1, max_size=8)
PIECES = (b"|", b"^", b"~", b"&", b"\\", b"\\X00\\", b"\\XFF\\", b"\r", b"\xff", b"|||NE", b"||||||BIG-5")
# In Big5 and GB 18030, the second byte of some of these is a delimiter's.
WORDS = {"BIG-5": "醫院許功", "GB 18030-2000": "皘億區", "UNICODE UTF-8": "醫院é", "8859/1": "é\xa0"}


class Connection:
    def __init__(self, content, step):
        self._pieces = (content[start : start + step] for start in range(0, len(content), step))

    def settimeout(self, _):
        pass

    def recv(self, _):
        return next(self._pieces, b"")


def frames_in(content, step):
    frames, found = _Frames(Connection(content, step)), []
    with suppress(ConnectionError):
        while True:
            found.append(frames.read(60))
    return found


@given(st.lists(st.lists(IDS, min_size=1, max_size=3).map(tuple), min_size=1, max_size=3).map(tuple))
def test_a_field_that_we_wrote_reads_back(value):
    assert read("MSH|^~\\&\r" + segment("NTE", {3: value}), "utf-8")[1].copy(3) == value


@given(st.lists(IDS, min_size=1, max_size=4, unique=True), IDS, IDS, st.sampled_from(["OML^O21", "OML^O33"]))
def test_any_ids_come_through_an_order_and_its_answer(slides, patient, control_id, kind):
    content = order_message([*map(escape, slides)], escape(patient), control_id=escape(control_id), kind=kind)
    message = parse(content, Fields())
    assert [(order.slide, order.patient) for order in message.orders] == [(slide, patient) for slide in slides]
    confirm(acknowledge(content), control_id, "peer")


@pytest.mark.parametrize(("charset", "word"), WORDS.items(), ids=list(WORDS))
def test_a_senders_name_in_its_own_script_moves_no_field(charset, word):
    codec = CHARSETS[charset]
    content = order_message([word], charset=charset, codec=codec).replace(b"|LAB|", f"|{word}|".encode(codec), 1)
    assert parse(content, Fields()).orders[0].slide == word
    header, answer = read(acknowledge(content).decode(codec), codec)
    assert (header.text(6), answer.text(1), answer.text(2)) == (word, "AA", "1")


@settings(max_examples=150)
@given(damaged_bytes(HEADER, PIECES))
@example(HEADER.replace(b"LIS", b"\\X00\\"))
def test_any_header_gets_an_answer_that_fits_a_frame(header):
    for error in (None, Rejection("No."), OSError()):
        if reply := acknowledge(header, error):
            assert frames_in(frame(reply), 4096) == [reply]
            assert [each.name for each in read(reply.decode("latin-1"), "latin-1")][:2] == ["MSH", "MSA"]


@given(damaged_bytes(b"MSH|^~\\&|||||||ACK|9\rMSA|AE|1\rERR|||207\r", PIECES))
def test_a_damaged_refusal_is_never_taken_for_consent(reply):
    with pytest.raises((histoloop.Unavailable, Refused), match="peer"):
        confirm(reply, "1", "peer")


@given(
    st.lists(st.sampled_from([ONE, b"", b"\x1c", b"NTE|1||a\x0bMSH2 is lost\r"])), st.integers(1, 300), st.booleans()
)
def test_frames_are_the_same_however_they_arrive(messages, step, has_gaps):
    assert frames_in((b"\r\n" * has_gaps).join(map(frame, messages)), step) == messages


@given(st.integers(0, len(ONE)))
@example(ONE.index(b"|P|"))
def test_a_message_that_was_given_up_does_not_run_into_the_next(length):
    following = order_message(["S2"], patient="P2", control_id="2")
    assert frames_in(b"\x0b" + ONE[:length] + frame(following), 64) == [following]


@pytest.mark.parametrize(
    ("content", "slide"),
    [
        (order_message(SLIDES, name="^" * 20_000), "SPM-2"),
        (order_message(SLIDES, patient="~" * 20_000 + "P1"), "SPM-2"),
        (HEADER + PATIENT + b"OBX|1|ST|slide||S1\r" * 300 + b"ORC|NW|1\r" * 2000, "OBX-5[slide]"),
    ],
    ids=["components", "repetitions", "shared slides"],
)
def test_what_orders_share_is_not_read_again_for_each(content, slide):
    with read_or_refused("2000 pairs"):
        assert len(parse(content, Fields(slide=slide)).orders) == len(SLIDES)


def test_a_vast_name_is_not_copied_into_every_order():
    with promptly(), pytest.raises(Rejection, match="PID-5"):
        parse(order_message(SLIDES, name="a" * 900_000), Fields())
