"""A log may name any seed, and Python refuses to start with one that is out of range."""

import re


def is_seed(text: object) -> bool:
    return isinstance(text, str) and bool(re.fullmatch("[0-9]{1,10}", text)) and int(text) < 1 << 32
