import re
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from histoloop.errors import InvalidInput, Outage, SetupError, Unavailable
from histoloop_server.hospital.hl7 import mllp
from histoloop_server.hospital.hl7.orders import Fields
from histoloop_server.hospital.records import Refused
from tests.cluster.servers import write_certificates
from tests.hospital.lis import Lis, exchange, frame, order_message, read_frame, segments, validate_strictly

pytestmark = pytest.mark.hospital
ONE = order_message(["S1"])


@pytest.fixture
def listen():
    started = []

    def start(accept=lambda _: None, fields=None, **settings):
        started.append(listener := mllp.Listener("127.0.0.1", 0, fields or Fields(), accept, **settings))
        listener.start()
        return listener

    yield start
    for each in started:
        each.stop()


def contexts(folder):
    write_certificates(folder)
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    server.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    return server, ssl.create_default_context(cafile=folder / "ca.pem")


@pytest.mark.parametrize(
    ("kind", "modes", "answer", "code"),
    [
        ("OML^O21", ("", ""), "ORL^O22^ORL_O22", "AA"),
        ("OML^O33", ("NE", "AL"), "ORL^O34^ORL_O34", "AA"),
        ("ORM^O01", ("", ""), "ORR^O02^ORR_O02", "AA"),
        ("OML^O21", ("AL", "NE"), "ACK^O21^ACK", "CA"),
        ("ORU^R01", ("", ""), "ACK^R01^ACK", "AR"),
    ],
)
def test_the_answer_fits_the_message(listen, kind, modes, answer, code):
    reply = exchange(listen().port, order_message(["S1"], kind=kind, modes=modes, control_id="C7", extra=["ZZZ|1"]))
    validate_strictly(reply)
    assert (segments(reply, "MSH")[0][9], *segments(reply, "MSA")[0][1:3]) == (answer, code, "C7")
    assert ("a result" if code == "AR" else "not used: ZZZ") in segments(reply, "ERR")[0][8]


def test_the_answer_waits_for_the_commit_even_when_stopping(listen):
    entered, committed = threading.Event(), threading.Event()
    listener = listen(lambda _: (entered.set(), committed.wait(30)))
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(exchange, listener.port, ONE)
        assert entered.wait(30)
        pool.submit(listener.stop)
        with pytest.raises(TimeoutError):
            reply.result(0.4)
        committed.set()
        assert "MSA|AA|1" in reply.result()


@pytest.mark.parametrize(
    ("error", "codes"),
    [(InvalidInput("No route."), "AE CR"), (Outage("SECRET"), "AR CE"), (KeyError("SECRET"), "AR CE")],
)
def test_failures_to_accept(listen, caplog, error, codes):
    def accept(_):
        raise error

    port = listen(accept).port
    for mode, code in zip(("", "AL"), codes.split(), strict=True):
        reply = exchange(port, order_message(["S1"], modes=(mode, "")))
        assert f"MSA|{code}|1|" in reply
        assert ("No route." if isinstance(error, InvalidInput) else "again") in reply
        assert "SECRET" not in reply + caplog.text


def test_one_connection_carries_garbage_and_several_messages(listen):
    accepted = []
    silent = order_message(["S2"], control_id="2", modes=("NE", "NE"))
    with socket.create_connection(("127.0.0.1", listen(accepted.append).port), 30) as connection:
        connection.sendall(frame(b"\xff?") + frame(silent) + b"\n" + frame(ONE) + b"unframed")
        codes = [segments(read_frame(connection), "MSA")[0][1:3] for _ in range(3)]
    assert codes == [["AR", '""'], ["AA", "1"], ["AR", '""']]
    assert [each.control_id for each in accepted] == ["2", "1"]


def test_the_size_limit(listen):
    port = listen().port
    assert "MSA|AA" in exchange(port, (ONE + b"NTE|").ljust(mllp.MOST_BYTES, b"x"))
    assert "MSA|AE|1|The message has over" in exchange(port, ONE + b"x" * 8 * mllp.MOST_BYTES)


def test_the_allow_list_and_a_taken_port(listen):
    port = listen(allowed=["127.0.0.0/8"]).port
    mllp.send("127.0.0.1", port, ONE)
    with pytest.raises(Unavailable):
        mllp.send("127.0.0.1", listen(allowed=["192.0.2.1"]).port, ONE)
    with pytest.raises(SetupError, match=str(port)):
        mllp.Listener("127.0.0.1", port, Fields(), print).start()


def test_tls(listen, tmp_path):
    server, client = contexts(tmp_path)
    accepted = []
    port = listen(accepted.append, tls=server).port
    for wrong in (None, ssl.create_default_context()):
        with pytest.raises(Unavailable):
            mllp.send("127.0.0.1", port, ONE, wrong)
    mllp.send("127.0.0.1", port, ONE, client)
    assert len(accepted) == 1


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"answer": "AE"}, Refused),
        ({"answer": "CR"}, Refused),
        ({"answer": "AR", "error": "200"}, Refused),
        ({"answer": "AR"}, Unavailable),
        ({"answer": "CE"}, Unavailable),
        ({"answer": None}, Unavailable),
        ({"control_id": "other"}, Unavailable),
    ],
)
def test_answers_to_a_sender(settings, error):
    with Lis() as lis:
        vars(lis).update(settings)
        with pytest.raises(error):
            mllp.send("127.0.0.1", lis.port, ONE)


def test_a_receiver_that_is_down_or_silent():
    with Lis() as lis:
        lis.stop()
        with pytest.raises(Unavailable):
            mllp.check("127.0.0.1", lis.port, None)
        mllp.check("127.0.0.1", lis.start().port, None)
        mllp.send("127.0.0.1", lis.port, ONE)
        assert lis.received == [ONE.decode()]
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(Unavailable, match="timed out"):
        mllp.send(*silent.getsockname(), ONE, timeout_s=0.1)


@pytest.mark.parametrize(
    ("name", "by_default", "by_order_number"),
    [
        ("OML-O21-01.hl7", ["2012545"], ["1201"]),
        ("OML-O21-02.hl7", ["2545", "2012545"], ["1201", "2301"]),
        ("LAB-ORM-1.hl7", "no slide in SPM-2", ["82503246"]),
        ("ORM-O01-01.hl7", "no slide in SPM-2", ["1201"]),
        ("ORM-O01-02.hl7", "no slide in SPM-2", ["1201"]),
        ("ORU-R01-01.hl7", "a result", "a result"),
        ("OUL-R22-01.hl7", "a result", "a result"),
        ("naaccr-oru-samples.txt", "a result", "a result"),
    ],
)
def test_published_messages(listen, public_data, name, by_default, by_order_number):
    content = (public_data / "hl7v2" / name).read_bytes().replace(b"<CR>", b"")
    for fields, expected in ((Fields(), by_default), (Fields(slide="ORC-3"), by_order_number)):
        accepted = []
        port = listen(accepted.append, fields).port
        for message in re.split(rb"\n(?=MSH)", content):
            reply = exchange(port, message)
            if isinstance(expected, str):
                assert expected in segments(reply, "ERR")[0][8]
                assert not accepted
            else:
                assert "MSA|AA" in reply
                assert [each.slide for each in accepted[0].orders] == expected
