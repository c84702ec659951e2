"""`interrupt` and sub-graphs keep count in their node's scratchpad, also when a tool's body uses them."""

from collections.abc import Mapping
from typing import Any

from redrive.scheduler.patching import Patch

_CONSTANTS = ("CONFIG_KEY_RUNTIME", "CONFIG_KEY_SCRATCHPAD", "CONFIG_KEY_SEND", "RESUME")
# Their values, which are private. It is empty in a program without LangGraph.
_keys: dict[str, str] = {}


def learn_keys(module: Any, patch: Patch) -> None:
    """`module` is the one that makes a node's settings."""
    pad = patch.get(module, "PregelScratchpad")
    patch.need(pad, "get_null_resume", "interrupt_counter", "resume", "subgraph_counter")
    patch.need(patch.get(module, "Runtime"), "context")
    patch.then(_keys.update, {name: patch.get(module, name) for name in _CONSTANTS})


def context_in(settings: Mapping[str, Any]) -> Any:
    return getattr(_setting(settings, "CONFIG_KEY_RUNTIME"), "context", None)


def _setting(settings: Mapping[str, Any], constant: str) -> Any:
    return settings.get(_keys[constant]) if _keys else None


class WatchedScratchpad:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._pad = _setting(settings, "CONFIG_KEY_SCRATCHPAD")
        self._send = _setting(settings, "CONFIG_KEY_SEND")
        self._interrupts: list[int] = []
        self._subgraphs = 0
        self._had_answer = self._has_answer()

    def _has_answer(self) -> bool:
        """An answer that names no interrupt goes to the first that asks."""
        return self._pad is not None and self._pad.get_null_resume(False) is not None

    def counted(self, counter: Any, count: int) -> None:
        if self._pad and counter is self._pad.interrupt_counter:
            self._interrupts.append(count)
        elif self._pad and counter is self._pad.subgraph_counter:
            self._subgraphs += 1

    def collect(self) -> dict[str, Any]:
        if not (self._interrupts or self._subgraphs):
            return {}
        return {
            "asked": self._interrupts,
            "answers": self._pad.resume[: max(self._interrupts, default=-1) + 1],
            "took_answer": self._had_answer and not self._has_answer(),
            "subgraphs": self._subgraphs,
        }

    def apply(self, changes: Mapping[str, Any]) -> None:
        if not changes:
            return
        pad, answers = self._pad, changes["answers"]
        for _ in range(changes["subgraphs"]):
            pad.subgraph_counter()
        if changes["took_answer"]:
            pad.get_null_resume(True)
        pad.resume.extend(answers[len(pad.resume) :])
        for index in changes["asked"]:
            pad.interrupt_counter()
            # An interrupt that is answered writes the answers so far, for the node's next attempt.
            if index < len(answers):
                self._send([(_keys["RESUME"], answers[: index + 1])])
