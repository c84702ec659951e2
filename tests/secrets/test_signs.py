"""The quick search for signs of credentials finds just what a plain one does."""

from hypothesis import given
from hypothesis import strategies as st

from redrive.engine.secrets import detector

ALL = sorted({*detector.fields.SIGNS, *detector.private_keys.SIGNS, *detector.forms.SIGNS})
WHOLE = st.sampled_from(ALL)
PARTS = WHOLE | WHOLE.map(lambda sign: sign[1:]) | WHOLE.map(lambda sign: sign[:-1]) | st.binary(max_size=3)


def check(text):
    there = {sign for sign in ALL if sign in text.lower()}
    assert detector._SIGNS.in_text(text) == there
    assert detector.has_signs(text) or not there


def test_each_sign_is_found_alone_and_not_in_part():
    for sign in ALL:
        for text in (sign, sign.upper(), sign[1:], sign[:-1], sign[:-1] + sign):
            check(text)


@given(st.lists(PARTS, max_size=4).map(b"".join))
def test_signs_are_found_among_others(text):
    check(text)
