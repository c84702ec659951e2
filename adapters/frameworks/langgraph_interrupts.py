"""`interrupt` and sub-graphs keep count in their node's scratchpad, also when a tool's body uses them."""

import copy
from collections.abc import Mapping
from typing import Any

import attrs

from redrive.scheduler.patching import Patch


@attrs.frozen
class _LangGraph:
    runtime_key: str
    scratchpad_key: str
    interrupt: Any
    current_config: Any


# None in a program without LangGraph.
_langgraph: _LangGraph | None = None


def learn_settings(module: Any, patch: Patch) -> None:
    """`module` is the one that makes a node's settings, whose keys are private."""
    pad = patch.get(module, "PregelScratchpad")
    patch.need(pad, "get_null_resume", "interrupt_counter", "resume", "subgraph_counter")
    patch.need(patch.get(module, "Runtime"), "context")
    found = _LangGraph(
        patch.get(module, "CONFIG_KEY_RUNTIME"),
        patch.get(module, "CONFIG_KEY_SCRATCHPAD"),
        patch.get(patch.module("langgraph.types"), "interrupt"),
        patch.get(patch.module("langchain_core.runnables.config"), "var_child_runnable_config"),
    )
    patch.then(_learn, found)


def _learn(found: _LangGraph) -> None:
    global _langgraph
    _langgraph = found


def context_in(settings: Mapping[str, Any]) -> Any:
    return _langgraph and getattr(settings.get(_langgraph.runtime_key), "context", None)


class WatchedScratchpad:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings
        self._pad: Any = _langgraph and settings.get(_langgraph.scratchpad_key)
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
            if index < len(answers):
                self._ask_again(index)

    def _ask_again(self, index: int) -> None:
        """An answered interrupt writes answers for the node's next attempt. Releases differ in which."""
        assert _langgraph
        pad = copy.copy(self._pad)
        object.__setattr__(pad, "interrupt_counter", lambda: index)
        settings = {**self._settings, _langgraph.scratchpad_key: pad}
        token = _langgraph.current_config.set({"configurable": settings})
        try:
            _langgraph.interrupt(None)
        finally:
            _langgraph.current_config.reset(token)
