"""Decides how much of a stream can be searched so far, and holds back an end that may begin a secret."""

import re
from typing import Literal

from redrive.engine.secrets import base64_text
from redrive.engine.secrets.detection import detector, private_keys
from redrive.engine.secrets.detection.values import SHORTEST, looks_random
from redrive.engine.secrets.known_secrets import SHORTEST_AS_WORD
from redrive.engine.secrets.placeholders import IN_BYTES, LONGEST
from redrive.engine.secrets.scrubber import Secrets

# Bytes of a secret's start: a quarter of the shortest, and as many as an innocent text seldom ends on.
TRIFLE, TELLING = SHORTEST // 4, 8
# Bytes. A name stands no further before its value.
NEAR = 160
# Logged for a read of which the log is to have nothing, since an empty one would mean the end.
SWALLOWED: Literal[False] = False
_SPACE = re.compile(rb"\s")
# Bytes: of a token or two, and of the longest word that waits whole unless it is base64.
_SMALL, _LONG_WORD = 24, 256
_IN_WORD = bytes(range(0x21, 0x7F))
# The last line of a private key, and perhaps the start of the line that ends it.
_SHORT_LINE = re.compile(rb"(?<!\S)[\w+/]{2,20}=*[\r\n ]\s*(?:\d+\s*)?-{0,5}(?:E|EN)?\Z")
# Base64 in lines of 60 to 76 characters: the end of one, and all of them.
_LAST_LINE = re.compile(rb"[\w+/]{58,59}[\r\n]+\Z")
_WRAPPED = re.compile(rb"(?<![\w+/])([\w+/]{60,76}+)[\r\n]{1,2}+(?:[\w+/]{60,76}+[\r\n]{1,2}+)*+\Z")


class Pieces:
    """Cuts a stream anew, so that no secret lies across two of the pieces that it lets go."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self.held = b""
        # How much of that is harmless so far.
        self.harmless = 0
        # What came before `held`, and what came before the latest bytes that were let go.
        self._before = self._context = b""

    @property
    def doubtful(self) -> bytes:
        """The end of the stream that may begin a secret."""
        return self.held[self.harmless :]

    def feed(self, new: bytes) -> bytes:
        """The next bytes that are no part of an unfinished secret."""
        piece = self.held + new
        return self._let_go(piece, self._secrets.safe_length(self._before, piece))

    def rest(self) -> bytes:
        if self.held:
            self._secrets.scrub_text(self._before + self.held)
        self.harmless = 0
        return self._let_go(self.held, len(self.held))

    def gives_nothing_away(self) -> bool:
        """Whether what is held back is so little of any secret that it may be shown."""
        doubtful, secrets = self.doubtful, self._secrets
        if not doubtful:
            return True
        if secrets.has_patterns or len(doubtful) >= TELLING:
            return False
        return len(doubtful) <= TRIFLE or 4 * len(doubtful) <= secrets.size_if_begun(doubtful)

    def gives_much_away(self, *, is_whole: bool) -> bool:
        """Whether what is held back must be taken for a secret. `is_whole` says that no more was to come."""
        if not (doubtful := self.doubtful):
            return False
        if (size := self._secrets.size_if_begun(doubtful)) and not self._is_secret():
            return len(doubtful) >= (min(SHORTEST, size // 2 + 1) if is_whole else TELLING)
        if is_whole or self._is_secret() or (self._before + self.held).endswith(b"://" + doubtful):
            return False
        return detector.unfinished(self._before + self.held) >= TELLING and looks_random(doubtful)

    def holds_a_whole_secret(self) -> bool:
        """Whether what is held back is a complete secret, which is then known from now on."""
        is_begun = len(self.doubtful) > TRIFLE and self._secrets.size_if_begun(self.doubtful)
        return not is_begun and self._is_secret()

    def _is_secret(self) -> bool:
        return not self._secrets.scrub_text(self._before + self.held).endswith(self.held)

    def _let_go(self, piece: bytes, cut: int) -> bytes:
        safe, self.held, self._context = piece[:cut], piece[cut:], self._before
        if safe:
            self._before = context_of(self._before + safe[-LONGEST:])
        return safe


def context_of(text: bytes) -> bytes:
    """The end of `text` that can show what follows to be a secret."""
    if b"-----" in text and private_keys.is_open(text) and len(key := detector.context_in(text)) <= LONGEST:
        return key
    if text.endswith((b"\n\n", b"\n\r\n")):
        return b""
    if len(text) <= NEAR:
        return text
    # Half a word could pass for a prefix or a name.
    space = _SPACE.search(text, len(text) - NEAR, len(text) - NEAR // 2)
    return text[space.start() if space else -NEAR :]


class Words(Pieces):
    """Cuts a stream between words, to be searched.

    Some secrets show what they are only at their end, and base64 is decoded whole. So the last word is always
    held back from the search, though as much of it as is harmless so far may be logged.
    """

    # Whether the latest bytes that were let go have no secret, unless one that lay within a single piece.
    is_plain = False

    def feed(self, new: bytes) -> bytes:
        """The next bytes that are no part of an unfinished secret."""
        piece = self.held + new
        if len(new) <= _SMALL and (begun := self._if_plain(new)) is not None:
            safe = len(piece) - begun
            cut = min(safe, self._start_of_word(piece))
            self.harmless, self.is_plain = safe - cut, cut < detector.SHORTEST_WORD
            return self._let_go(piece, cut)
        safe = min(self._safe_length(piece), self._start_of_last_line_of_key(piece))
        cut = min(safe, self._start_of_word(piece))
        if 0 < cut < safe:
            # The word may be the last of a passphrase.
            cut = self._safe_length(piece[:cut])
        self.harmless, self.is_plain = safe - cut, False
        if len(piece) - cut >= SHORTEST_AS_WORD:
            cut = self._look_into(piece, cut, safe)
        return self._let_go(piece, cut)

    def hide(self, safe: bytes) -> bytes:
        """What was let go last, without its secrets. Their names may have gone with earlier pieces."""
        scrub, context = self._secrets.scrub_text, self._context
        if not (safe and self._may_need_context(safe)):
            return scrub(safe)
        if len(context) > NEAR:
            # A key's earlier lines are known by now, and their placeholders would hide where it began.
            self._secrets.learn(context + safe)
        if (scrubbed := scrub(text := context + safe)) == text:
            return safe
        return scrubbed[len(context) :] if scrubbed.startswith(context := scrub(context)) else scrub(safe)

    def may_reach_back(self, safe: bytes, earlier: int) -> bool:
        """Whether to scrub the last piece alone may not be enough. `earlier` bytes were not in it."""
        if not (earlier or self._may_need_context(safe)):
            return False
        end = safe.find(b"\n", earlier + detector.CONTEXT) + 1
        return not end or len(self._context) > NEAR or self.hide(safe[:end]) != safe[:end]

    def _if_plain(self, new: bytes) -> int | None:
        """A short cut for most tokens of most streams. Gives how many last bytes may begin a secret.

        None if a secret may be under way, or a name near by could make one of any word.
        """
        secrets, doubtful, near = self._secrets, self.doubtful, self._before + self.held[-NEAR:] + new
        may_be_wrapped = len(self.held) + len(new) >= 60 and b"\n" in self.held + new
        if len(doubtful) > TRIFLE or len(self._before) > NEAR or secrets.has_patterns or may_be_wrapped:
            return None
        goes_on = any(secrets.size_if_begun(doubtful[at:] + new[:2]) for at in range(len(doubtful)))
        if goes_on or detector.has_signs(near):
            return None
        end = doubtful + new
        known = next((len(end) - at for at in range(len(end)) if secrets.size_if_begun(end[at:])), 0)
        begun = max(detector.unfinished(near), known)
        return begun if begun <= min(TRIFLE, len(end)) else None

    def _safe_length(self, piece: bytes) -> int:
        # As one text, or the first half of a token could be learned as if it were all.
        return max(self._secrets.safe_length(b"", self._before + piece) - len(self._before), 0)

    def _may_need_context(self, safe: bytes) -> bool:
        start = safe[:NEAR]
        return bool(
            self._context and (detector.has_signs(self._context + start) or detector.long_words(start))
        )

    def _start_of_last_line_of_key(self, piece: bytes) -> int:
        """A key's last line may be too short to look random, so it waits for the line after it."""
        is_in_key = len(self._before) + len(piece) > 64 and private_keys.is_open(
            self._before + piece[-LONGEST:]
        )
        match = _SHORT_LINE.search(piece, max(len(piece) - NEAR, 0)) if is_in_key else None
        return match.start() if match else len(piece)

    def _start_of_word(self, piece: bytes) -> int:
        if piece.endswith((b"}", b"]")):
            return len(piece)
        tail = piece[-detector.CONTEXT :]
        start = len(tail.rstrip(_IN_WORD))
        if len(tail) - start > _LONG_WORD and not _is_text(tail[start:].rpartition(b",")[2][:_SMALL]):
            return len(piece) - _LONG_WORD // 2
        # Lines of base64 are one word, if they are of text.
        lines = (
            start >= 60
            and _LAST_LINE.match(tail, max(start - 60, 0), start)
            and _WRAPPED.search(tail, 0, start)
        )
        if lines and _is_text(lines[1]):
            start = lines.start()
        return len(piece) - len(tail) + start if start or len(tail) == len(piece) else len(piece)

    def _look_into(self, piece: bytes, cut: int, safe: int) -> int:
        """Checks whether the unfinished word has a secret already, and gives where to cut."""
        secrets, word = self._secrets, piece[cut:]
        text = context_of(self._before + piece[max(cut - LONGEST, 0) : cut]) + word
        # A copy may learn the first half of a key as if it were all.
        twin = secrets.copy() if len(word) >= detector.SHORTEST_WORD or detector.has_signs(text) else secrets
        if len(text) - len(word) > NEAR and twin is not secrets:
            twin.learn(text)
        hidden = twin.scrub_text(text)
        if hidden.endswith(word):
            unwrapped = word.translate(None, b"\r\n")
            if unwrapped != word and (
                twin.safe_length(b"", unwrapped) <= len(unwrapped) - TELLING
                or twin.scrub_text(unwrapped) != unwrapped
            ):
                self.harmless = 0
            return cut
        self.harmless = 0
        # By its shape it could go on, but a known secret is replaced whatever follows it.
        is_known = len(twin.register.names) == len(secrets.register.names) and not secrets.has_patterns
        last = IN_BYTES.findall(hidden)[-1:] if is_known and hidden.endswith(b"__") else []
        is_at_end = last and piece.endswith(secrets.register.refill(last[0]))
        return len(piece) if is_at_end and not secrets.size_if_begun(piece[safe:] or word) else cut


def _is_text(base64: bytes) -> bool:
    return (base64_text.decoded(base64) or b"\xff").isascii()
