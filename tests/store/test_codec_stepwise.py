"""The walks that serve cbor2 5 write and accept just what cbor2 6 does."""

from unittest import mock

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from redrive.store.codec import wire

pytestmark = pytest.mark.skipif(wire._IS_CBOR2_5, reason="needs cbor2 6 to compare with")

LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
TREES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.text(), inner) | st.builds(wire.Node, st.just("set"), inner)
    ),
    max_leaves=10,
)


def stepwise(function, argument):
    with mock.patch.object(wire, "_IS_CBOR2_5", True):
        return function(argument)


@given(TREES)
@example([2**64 - 1, 2**64, -(2**64), -(2**64) - 1, "é" * 70_000])
def test_the_bytes_are_the_same(tree):
    encoded = wire.dump(tree)
    assert stepwise(wire.dump, tree) == encoded
    assert repr(stepwise(wire.load, encoded)) == repr(wire.load(encoded))


@pytest.mark.parametrize(
    "digits",
    [
        "",
        "9fff",
        "7fff",
        "6261",
        "61ff",
        "a2616101616102",
        "d82360",
        "d81c80",
        "c201",
        "d81b80",
        "0101",
        "1c",
    ],
)
def test_the_same_is_refused(digits):
    for load in (wire.load, lambda encoded: stepwise(wire.load, encoded)):
        with pytest.raises((ValueError, wire.cbor2.CBORError)):
            load(bytes.fromhex(digits))


def test_depth_takes_no_stack_and_is_bounded():
    deepest = b"\x81" * wire._MAX_CBOR_DEPTH + b"\0"
    assert stepwise(wire.dump, stepwise(wire.load, deepest)) == deepest
    with pytest.raises(ValueError, match="too deep"):
        stepwise(wire.load, b"\x81" + deepest)
