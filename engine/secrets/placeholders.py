"""The form of a placeholder, the text that stands in the log for a secret."""

import re

# Made of characters that no URL, header, shell or JSON encoder changes.
PLACEHOLDER = re.compile(r"__secret_[A-Za-z0-9_]*?[A-Za-z0-9]__")
IN_BYTES = re.compile(f"({PLACEHOLDER.pattern})".encode())
START = b"__secret_"
PATTERN_LABEL = "pattern"
# Bytes in the longest secret.
LONGEST = 16384


def numbered(label: str, count: int) -> str:
    """The placeholder for the first secret with that label, the second, and so on."""
    return f"__secret_{label}{f'_{count}' if count > 1 else ''}__"


def could_stand_for(logged: str, value: str) -> bool:
    """Whether a variable that was logged so may have this value today. Keys get changed."""
    return bool(re.fullmatch(".+".join(map(re.escape, PLACEHOLDER.split(logged))), value, re.DOTALL))
