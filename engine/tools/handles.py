"""Handles: live objects that an agent is given, such as a connection pool. The log has only their types."""

import sys
from collections.abc import Mapping
from typing import Any, NoReturn

from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import current_run
from redrive.engine.run.divergence import Stopped
from redrive.engine.values import as_printed
from redrive.scheduler.origins import is_users_frame
from redrive.scheduler.task import acting_as, here
from redrive.store.codec.classes import name_of
from redrive.store.codec.stand_ins import Opaque
from redrive.store.errors import RedriveError
from redrive.store.events import MarkType

# Equal ones may be one object, so these cannot be told from other values, and are logged as arguments.
_PLAIN = (type(None), bool, int, float, str, bytes)


class HandleUsed(RedriveError, AttributeError):
    """A replay used a handle's stand-in. It is an `AttributeError`, so that `hasattr` gives False."""


class Inert:
    """The stand-in for a handle on replay. It may be passed on, and that is all."""

    def __init__(self, name: str) -> None:
        object.__setattr__(self, "_redrive_name", name)

    def __repr__(self) -> str:
        return f"<the handle {self._redrive_name}>"

    def __deepcopy__(self, memo: object = None) -> "Inert":
        return self

    def __getattr__(self, name: str) -> NoReturn:
        self._refuse()

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        what = f"using the handle {object.__getattribute__(self, '_redrive_name')} outside a tool"
        fix = "only pass it to tools, or give the real one with redrive.replay(..., handles=...)"
        frame = sys._getframe(1)
        user = frame.f_back if frame.f_code is Inert.__getattr__.__code__ else frame
        if here.task and is_users_frame(user):
            run = current_run()
            assert run
            run.leak(what, fix)
        raise HandleUsed(f"{self!r} is a stand-in, since the real one was not recorded: {fix}.")

    __copy__ = __deepcopy__
    __setattr__ = __call__ = __getitem__ = __setitem__ = __iter__ = __contains__ = _refuse
    __enter__ = __exit__ = __aenter__ = __aexit__ = _refuse


def split(handles: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Splits the handles into live objects and plain values."""
    live = {name: each for name, each in handles.items() if type(each) not in _PLAIN}
    return live, {name: each for name, each in handles.items() if name not in live}


def types_of(handles: Mapping[str, Any]) -> dict[str, str]:
    return {name: name_of(type(each)) for name, each in split(handles)[0].items()}


def adopt(run: ActiveRun, types: Mapping[str, str], given: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the handles as the agent's keyword arguments, and has `run` log each as its recorded type."""
    live, plain = split(given)
    for name, value in plain.items():
        if isinstance(value, str):
            run.secrets.hide(value, name)
    handles = {name: live[name] if name in live else Inert(name) for name in types}
    run.handles = {id(each): (each, Opaque(types[name])) for name, each in handles.items()}
    return handles | dict(given)


def _stop_for_stand_in(what: str) -> None:
    """Stops the run that has used the other kind of stand-in: that for a result logged as it prints."""
    if run := current_run():
        run.refuse_in_replay(what, as_printed.FIX)
        # Only a resumed run that has gone live gets this far.
        task, text = here.task or run.scheduler.main.task, f"the run was stopped for {what}; {as_printed.FIX}"
        with acting_as(None):
            run.warn_of(task, MarkType.LEAK, text)
            run.scheduler.stop(Stopped(text))
        run.raise_if_stopped()


as_printed.on_use.append(_stop_for_stand_in)


def is_handle(value: object) -> bool:
    """Whether it is a handle of the current run. What a tool does to one is the world's business."""
    return (run := current_run()) is not None and id(value) in run.handles
