"""What the words after `--redact` choose."""

import fnmatch
from collections.abc import Iterable

from redrive._export.pieces import Piece, kind_of
from redrive.store.errors import RedriveError
from redrive.store.events import Event

KINDS = ("models", "tools", "world", "input", "output", "tags", "sources")
_OTHER_WORDS = {
    KINDS: ("all", "everything", "payloads", "content"),
    ("models",): ("model", "prompts", "prompt", "messages", "completions", "llm"),
    ("tools",): ("tool",),
    ("world",): ("http", "files", "reads", "env", "environment"),
    ("input",): ("inputs",),
    ("output",): ("outputs", "stdout"),
    ("tags",): ("tag",),
    ("sources",): ("source", "code"),
}
_WORDS = {kind: (kind,) for kind in KINDS} | {
    word: kinds for kinds, words in _OTHER_WORDS.items() for word in words
}


class Selection:
    def __init__(self, asked: Iterable[str], events: Iterable[Event]) -> None:
        calls = [
            (event.seq, event.data.get("parent"), kind_of(event), event.data["name"])
            for event in events
            if event.kind == "call"
        ]
        self.tools = sorted({name for *_, kind, name in calls if kind == "tools"})
        self.kinds: set[str] = set()
        self.named: set[str] = set()
        for word in (word.strip() for each in asked for word in each.split(",")):
            self._add(word)
        self._calls: set[object] = set()
        for seq, parent, kind, name in calls:
            # What a body did inside is part of it.
            if kind in self.kinds or (kind == "tools" and name in self.named) or parent in self._calls:
                self._calls.add(seq)

    def _add(self, word: str) -> None:
        glob = word.removeprefix("tool:")
        if kinds := _WORDS.get(word.lower()):
            self.kinds.update(kinds)
        elif named := [name for name in self.tools if fnmatch.fnmatchcase(name, glob)]:
            self.named.update(named)
        else:
            # A misspelt name must not pass for a redaction.
            tools = ", ".join(self.tools[:20]) or "this run called none"
            raise RedriveError(
                f"--redact {word!r} matches nothing. It takes all, {', '.join(KINDS)}, "
                f"or a tool's name or a glob of names ({tools})."
            )

    def __contains__(self, piece: Piece) -> bool:
        calls = (event.seq if event.kind == "call" else event.data.get("call") for event in piece.events)
        return piece.kind in self.kinds or not self._calls.isdisjoint(calls)

    def words(self) -> list[str]:
        if len(self.kinds) == len(KINDS):
            return ["all"]
        return [kind for kind in KINDS if kind in self.kinds] + [
            f"tool:{name}" for name in sorted(self.named)
        ]
