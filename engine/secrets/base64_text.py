"""Finds and rewrites base64 inside a text. It is encoded again, so that a replayed agent can decode it."""

import base64
import binascii
from collections.abc import Callable, Iterator

from redrive.engine.secrets.text import compiled, spliced

# Four characters that decode to three of text.
_OF_TEXT = rb"[CDI-Za-f][AC-HQS-Xgi-nwyz0-3][ABEFIJMNQRUVYZcdghklopstwx014589][\w+/-]"
# Text, or a compressed format's first bytes.
_START = compiled(rb"(?:%b){3}|(?<![\w+/-])(?:H4sI|e[AFJN]|QlpoO|/Td6WF|KLUv/|UEsDB|77u/|//[4-7])" % _OF_TEXT)
_CHARACTERS = rb"(?:[\w+/-]++|\\/)++"
_RUN = compiled(rb"%b(?:={1,2}|(?P<break>\r?\n[ \t]*|(?:\\r)?\\n)?)" % _CHARACTERS)
_TO_USUAL = bytes.maketrans(b"-_", b"+/")
_WIDTHS = (60, 64, 76)
# How far into a word its base64 may begin.
_WITHIN = 200


def rewrite(
    data: bytes, odd: list[tuple[int, int]], change: Callable[[bytes], bytes], *, encode: bool = True
) -> bytes:
    """Applies `change` to the content of each run of base64 in the spans `odd`.

    Without `encode`, the runs are left decoded.
    """
    changes = []
    for start, end, lines, line_break in _runs(data, odd):
        if (plain := decoded(run := b"".join(lines))) is None:
            continue
        if (changed := change(plain)) != plain or not encode:
            new = like(run, changed) if encode else changed
            if encode and len(lines) > 1:
                width = len(lines[0])
                new = line_break.join(new[at : at + width] for at in range(0, len(new), width))
            changes.append((start, end, new))
    return spliced(data, changes)


def may_begin_in(word: bytes) -> bool:
    return bool(_START.search(word))


def _runs(data: bytes, odd: list[tuple[int, int]]) -> Iterator[tuple[int, int, list[bytes], bytes]]:
    read_to = 0
    for word, word_end in odd:
        word += data[word - 1 : word] == b"\\"
        if word < read_to or not (match := _START.search(data, word, min(word_end, word + _WITHIN))):
            continue
        # It may begin with letters that are not ASCII.
        is_whole = (match.start() - word) % 4 == 0 and b"." not in data[word : match.start()]
        start = at = word if is_whole else match.start()
        lines, line_break = list[bytes](), b""
        while line := _RUN.match(data, at):
            text = line[0].removesuffix(line["break"] or b"").replace(b"\\/", b"/")
            if lines and (len(text) > len(lines[0]) or len(text) % 4):
                break
            lines.append(text)
            read_to, at = line.start("break") if line["break"] else line.end(), line.end()
            if not line["break"] or len(text) not in _WIDTHS or len(text) < len(lines[0]):
                break
            line_break = line["break"]
        if lines:
            yield start, read_to, lines, line_break


def decoded(run: bytes) -> bytes | None:
    try:
        return binascii.a2b_base64(run.translate(_TO_USUAL) + b"=" * (-len(run) % 4), strict_mode=True)
    except binascii.Error:
        return None


def like(run: bytes, plain: bytes) -> bytes:
    """Encodes `plain` in the alphabet and with the padding of `run`."""
    new = base64.urlsafe_b64encode(plain) if b"-" in run or b"_" in run else base64.b64encode(plain)
    return new.rstrip(b"=") if len(run) % 4 else new


def spell(value: bytes) -> set[bytes]:
    """The base64 characters that depend on `value` alone, for each of its three possible alignments."""
    inner = (value[skip:] for skip in range(3))
    usual = {base64.b64encode(each[: len(each) // 3 * 3]) for each in inner}
    return usual | {each.replace(b"+", b"-").replace(b"/", b"_") for each in usual}
