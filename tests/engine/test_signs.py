"""The quick search for signs of credentials finds just what a plain one does."""

import re

from hypothesis import given
from hypothesis import strategies as st

from redrive.engine.secrets import signs

WHOLE = st.sampled_from(signs._SIGNS)
PARTS = WHOLE | WHOLE.map(lambda sign: sign[1:]) | WHOLE.map(lambda sign: sign[:-1]) | st.binary(max_size=3)


def check(text):
    assert signs.has_any(text) == any(sign in text for sign in signs._SIGNS)
    assert signs.patterns_for(text) == [re.compile(each) for sign, each in signs._IN_TEXT if sign in text]


def test_each_sign_is_found_alone_and_not_in_part():
    for sign in signs._SIGNS:
        for text in (sign, sign[1:], sign[:-1], sign[:-1] + sign):
            check(text)


@given(st.lists(PARTS, max_size=4).map(b"".join))
def test_signs_are_found_among_others(text):
    check(text)
