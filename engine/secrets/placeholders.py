"""What stands in the log for a secret, and how texts that hold such placeholders are compared."""

import re

# Made of characters that no URL, header, shell or JSON encoder changes.
PLACEHOLDER = re.compile(r"__secret_[A-Za-z0-9_]*?[A-Za-z0-9]__")
PATTERN_LABEL = "pattern"
LONGEST = 16384


def alike(one: str, other: str) -> bool:
    """Equal but for placeholders: two processes need not know the same secrets."""
    return one == other or _fits(one, other) or _fits(other, one)


def _fits(pattern: str, text: str) -> bool:
    first, *rest = PLACEHOLDER.split(pattern)
    if not rest or not text.startswith(first):
        return False
    at = len(first)
    for number, (name, part) in enumerate(zip(PLACEHOLDER.findall(pattern), rest, strict=True), 1):
        hidden = PLACEHOLDER.match(text, at)
        if hidden and text.startswith(part, hidden.end()):
            found = hidden.end()
        else:
            found = len(text) - len(part) if number == len(rest) else text.find(part, at + 1)
        # Or any sentence would do in a key's place. The user's own patterns may match several words.
        ends = r'[\n"]' if name.startswith(f"__secret_{PATTERN_LABEL}_") else r'[\s"]'
        fills = at < found <= at + LONGEST and not re.search(ends, text[at:found])
        if not fills or not text.startswith(part, found):
            return False
        at = found + len(part)
    return at == len(text)
