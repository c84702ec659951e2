"""The quick search for signs of credentials finds just what a plain one does."""

import re

from hypothesis import given
from hypothesis import strategies as st

from redrive.engine.secrets.detection import fields, forms, private_keys, vaults
from redrive.engine.secrets.detection.detector import Signs

ALL = sorted({*fields.SIGNS, *forms.SIGNS, *private_keys.SIGNS, *vaults.SIGNS})
SIGNS = Signs(dict.fromkeys(ALL, b""))
WHOLE = st.sampled_from(ALL)
PARTS = WHOLE | WHOLE.map(lambda sign: sign[1:]) | WHOLE.map(lambda sign: sign[:-1]) | st.binary(max_size=3)


def check(text):
    there = {
        (sign, match.start(), match.start() + len(sign))
        for sign in ALL
        for match in re.finditer(b"(?=%b)" % re.escape(sign), text.lower())
    }
    found = set(SIGNS.in_text(text))
    assert found <= there and SIGNS.are_in(text) == bool(there)
    for _, start, end in there - found:
        assert any(at <= start and end <= to for _, at, to in found)


def test_each_sign_is_found_alone_and_not_in_part():
    for sign in ALL:
        for text in (sign, sign.upper(), sign[1:], sign[:-1], sign[:-1] + sign):
            check(text)


def test_they_are_found_in_a_long_text_whether_they_are_few_or_many():
    for gap in (10, 900, 5000):
        check((b" " * gap).join(ALL * 2))


@given(st.lists(PARTS, max_size=4).map(b" ".join))
def test_signs_are_found_among_others(text):
    check(text)
