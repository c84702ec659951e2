"""Adapts prompt_toolkit.

It hands the terminal to an event loop, so a whole prompt is one call, like `input()`.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from redrive.adapters.stdlib.stdin import log_as_shown
from redrive.engine.run.calls import BODY, Call, begin, current_run
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import ambient


class _Prompt:
    """The call for one prompt, and what was typed at it."""

    def __init__(self, module: Any, session: Any, message: Any, is_password: Any) -> None:
        self._is_password = module.is_true(session.is_password if is_password is None else is_password)
        message = module.to_formatted_text(session.message if message is None else message)
        self._text = module.fragment_list_to_text(message)
        call = begin("input", "prompt", "read", lambda: {"prompt": self._text})
        assert call
        self.call: Call = call
        self.typed: Any = None

    def to_log(self) -> Any:
        log_as_shown(self.call, f"{self._text}{'' if self._is_password else self.typed}\n")
        return self.call.run.secrets.hide(self.typed, "password") if self._is_password else self.typed

    def for_agent(self, logged: Any) -> Any:
        return self.typed if self._is_password and self.typed else logged


@contextlib.contextmanager
def _drawing() -> Iterator[None]:
    """Keeps the prompt's drawing out of the log. A replay would leave the terminal's replies to the shell."""
    token = BODY.set(None)
    try:
        yield
    finally:
        BODY.reset(token)


def adapt(module: Any, patch: Patch) -> None:
    cls = module.PromptSession
    prompt, prompt_async = cls.prompt, cls.prompt_async
    patch.need(module, "is_true", "to_formatted_text", "fragment_list_to_text")
    patch.need(cls, "message", "is_password")
    for method in (prompt, prompt_async):
        patch.need_parameters(method, "message", "is_password")

    def logged(session: Any, message: Any = None, **options: Any) -> Any:
        def body() -> Any:
            with _drawing():
                asked.typed = prompt(session, message, **options)
            return asked.to_log()

        if current_run() is None:
            return prompt(session, message, **options)
        asked = _Prompt(module, session, message, options.get("is_password"))
        return asked.for_agent(asked.call.ask(body))

    async def logged_async(session: Any, message: Any = None, **options: Any) -> Any:
        async def body() -> Any:
            with _drawing():
                asked.typed = await prompt_async(session, message, **options)
            return asked.to_log()

        if current_run() is None:
            return await prompt_async(session, message, **options)
        asked = _Prompt(module, session, message, options.get("is_password"))
        return asked.for_agent(await asked.call.aask(body))

    patch.wrap(cls, "prompt", lambda prompt: logged)
    patch.wrap(cls, "prompt_async", lambda prompt_async: logged_async)
    # Making one looks at the terminal, which a replay need not have.
    patch.wrap(cls, "__init__", ambient)
