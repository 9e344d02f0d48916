"""Ways to damage a valid input, and the rule that every reader keeps."""

import copy
import time
from contextlib import contextmanager

from hypothesis import strategies as st

import histoloop

ODD_BYTES = (b"\0", b"\xff", b"\x7f", b"\xff\xff\xff\x7f", b"\xff\xff\xff\xff", b"\0\0\0\0")
ODD_VALUES = (
    *(None, True, 0, -1, 0.5, 1e308, 2**63, 10**400, float("nan"), float("inf")),
    *("", "a", "1", "\0", "\ud800", [], [[]], [1], [[1]], [None], [[1, 2]], {}, {"type": "Point"}),
)
# Far above what any input here needs, and far below what a quadratic reader takes over the large ones.
_MOST_CPU_S = 3


@contextmanager
def promptly():
    start = time.thread_time()
    try:
        yield
    finally:
        assert time.thread_time() - start < _MOST_CPU_S


@contextmanager
def read_or_refused(name=""):
    """A refusal is one of our errors, names the input, and is short enough to read."""
    message = None
    with promptly():
        try:
            yield
        except histoloop.Error as error:
            message = str(error)
    assert message is None or (str(name) in message and len(message) < 2000)


@st.composite
def damaged_bytes(draw, content, pieces=ODD_BYTES):
    """Most edits keep the length, so that a binary format's offsets still lead to the damage."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.sampled_from(range(len(content) + 1)))
        piece = draw(st.sampled_from(pieces) | st.binary(max_size=2))
        removed = draw(st.sampled_from([len(piece)] * 5 + [0, 8, len(content)]))
        content = content[:start] + piece + content[start + removed :]
    return content


@st.composite
def damaged_json(draw, value):
    root = [copy.deepcopy(value)]
    for _ in range(draw(st.integers(1, 2))):
        parent, key = draw(st.sampled_from(list(places_in(root))))
        if parent is not root and not draw(st.integers(0, 4)):
            del parent[key]
        else:
            parent[key] = copy.deepcopy(draw(st.sampled_from(ODD_VALUES)))
    return root[0]


def places_in(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])
