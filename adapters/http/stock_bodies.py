"""The bodies of requests as `http.client` and urllib3 take them: text, bytes, a file or an iterable."""

from collections.abc import Iterator
from typing import Any

from redrive.adapters.http.sending import Send, Sending, is_plain_file
from redrive.engine.calls import Call


def is_in_one_piece(body: Any) -> bool:
    """Also what the client will refuse."""
    if hasattr(body, "read"):
        return False
    try:
        memoryview(body)
    except TypeError:
        return isinstance(body, str) or not (hasattr(body, "__iter__") or hasattr(body, "__getitem__"))
    return True


def begin(sending: Sending, send: Send, body: Any, block: int | None, charset: str) -> Call:
    """A file is read `block` bytes at a time, or with None by lines."""
    is_file = hasattr(body, "read")
    if is_in_one_piece(body):
        sending.add(body)
    elif not sending.may_pause:
        sending.read_ahead(_blocks(body, None, charset) if is_file else _items(body))
    else:
        pieces = _blocks(body, block, charset) if is_file and block else _items(body)
        if isinstance(body, list | tuple):
            sending.read_ahead(pieces)
        elif is_file and is_plain_file(body):
            sending.read_ahead(pieces, body)
        else:
            sending.pause(send, pieces, None)
    return sending.begin()


def _items(body: Any) -> Iterator[Any]:
    # `yield from` would close the agent's generator with this one.
    for piece in body:  # noqa: UP028
        yield piece


def _blocks(file: Any, size: int | None, charset: str) -> Iterator[Any]:
    while block := file.read(size) if size else file.read():
        yield block.encode(charset) if isinstance(block, str) else block
        if not size:
            return
