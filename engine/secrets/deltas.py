"""Text that is spelled out over the events of a stream, as a model's is.

No provider's format is known here. The strings that stand at the same place in one event after
another are joined, and searched as one text.
"""

import functools
import re
from collections.abc import Hashable, Sequence

from redrive.engine.secrets.running_text import Findings, Part, RunningText

# An event with more strings is a document, not a delta.
MOST_STRINGS = 64
_MOST_PLACES = 256
# Bytes. A shorter string may well come twice at the start of a secret.
_SHORTEST_LABEL = 4
_NO_TEXT = re.compile(
    r"(?:^|_)(?:id|uuid|type|kind|role|model|object|status|name|title|email|url|path|at|date|time|timestamp"
    r"|obfuscation|signature|fingerprint)$|[a-z](?:Id|At|Type|Name)$"
)


@functools.lru_cache(1024)
def may_be_text(field: object) -> bool:
    """False for a name that says what a row or an event is. To join those would only take time."""
    return not (isinstance(field, str) and _NO_TEXT.search(field))


class Deltas:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._texts: dict[Hashable, RunningText] = {}
        # By place: the latest string, and whether it has had any other.
        self._latest: dict[Hashable, tuple[bytes, bool]] = {}

    def is_label(self, place: Hashable, string: bytes) -> bool:
        """Whether it only repeats the last one, as an id or a type does, and need not be added."""
        latest, has_varied = self._latest.get(place, (None, False))
        if string != latest:
            return False
        if not (text := self._texts[place]).held:
            return True
        if has_varied:
            is_label = len(string) >= max(2 * _SHORTEST_LABEL, len(text.doubtful))
        else:
            is_label = len(string) >= _SHORTEST_LABEL
        if is_label:
            text.separate()
        return is_label

    def add(self, place: Hashable, strings: Sequence[bytes]) -> dict[int, Part]:
        if (text := self._texts.get(place)) is None:
            self._make_room()
            text = self._texts[place] = RunningText(self._findings)
        latest, has_varied = self._latest.get(place, (strings[0], False))
        self._latest[place] = strings[-1], has_varied or strings.count(latest) < len(strings)
        return {index: part for index, part in text.add_items(strings).items() if not self._is_plain(part)}

    def holding(self) -> list[RunningText]:
        return [text for text in self._texts.values() if text.doubtful]

    def end(self) -> None:
        for text in self._texts.values():
            # Most are ids and the like, which are complete however the stream ended.
            text.end(is_whole=True)

    def _is_plain(self, part: Part) -> bool:
        """Whether it can be scrubbed with the rest of its event, where its field's name counts too."""
        return (
            not (part.is_open or part.is_cut) and self._findings.secrets.scrub_text(part.raw) == part.text()
        )

    def _make_room(self) -> None:
        if len(self._texts) >= _MOST_PLACES:
            for place in list(self._texts)[: _MOST_PLACES // 2]:
                self._texts.pop(place).end(is_whole=True)
                del self._latest[place]
