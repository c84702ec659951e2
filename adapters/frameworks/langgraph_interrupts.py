"""`interrupt` and sub-graphs keep count in their node's scratchpad, also when a tool's body uses them."""

from collections.abc import Mapping
from typing import Any


class WatchedScratchpad:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._pad: Any = settings.get("__pregel_scratchpad")
        self._send: Any = settings.get("__pregel_send")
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
                self._send([("__resume__", answers[: index + 1])])
