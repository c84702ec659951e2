"""Asks the live model, once, what a schedule needs to go on. Schedules are sealed, so their parent asks."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

from redrive.store.events import Encoded


class Question(NamedTuple):
    """A model call over HTTP, as a log would have it."""

    name: str
    args: Encoded
    details: Encoded

    @property
    def key(self) -> bytes:
        return hashlib.sha256(self.args).digest()


class Reply(NamedTuple):
    """What the provider sent."""

    status: int
    body: bytes
    content_type: str | None


class LiveModels:
    """Keeps the replies that the model has given, until `most_tokens` are spent."""

    def __init__(self, ask: Callable[[Question], tuple[Reply, int]], most_tokens: int) -> None:
        """`ask` gives a reply and the tokens that it cost."""
        self.replies: dict[bytes, Reply] = {}
        self.tokens = 0
        self._ask, self._most_tokens = ask, most_tokens

    @property
    def may_ask(self) -> bool:
        return self.tokens < self._most_tokens

    def learn(self, question: Question) -> None:
        if self.may_ask and question.key not in self.replies:
            self.replies[question.key], tokens = self._ask(question)
            self.tokens += tokens
