"""An agent's result on its way from a guarded process to the caller's.

The caller may lack the user's classes. Importing them would run their module's top level there, unguarded,
so they travel by value.
"""

import contextlib
import ctypes
import pickle
import sys
from typing import Any

import attrs

from redrive.engine.run import answers, tracebacks
from redrive.engine.run.answers import Answer
from redrive.scheduler.stacks import is_users_source, loaded_files
from redrive.store import codec
from redrive.store.codec import classes
from redrive.store.codec.encoder import encode_with_classes


@attrs.frozen
class Packed:
    """An agent's return value or exception in picklable form, with the classes that it needs."""

    fields: dict[str, Any]
    # The libraries that have its classes, and the pickles of the others, by name.
    libraries: list[str]
    classes: dict[str, bytes]
    has_a_finalizer: bool

    def unpack(self) -> Answer:
        # Only a reference keeps a class alive until the result has one.
        kept = []
        for name in self.libraries:
            with contextlib.suppress(codec.Undecodable):
                classes.import_home(name)
        for name, pickled in self.classes.items():
            # Its instances then become stand-ins, which have their fields.
            with contextlib.suppress(Exception):
                if classes.find(name, imports=False) is None:
                    kept.append(cls := pickle.loads(pickled))
                    # The pickle has only the last part of it.
                    cls.__qualname__ = name.partition(":")[2]
        answer = answers.from_log(self.fields, "ok", imports=False)
        if self.has_a_finalizer:
            # It would run here, unguarded, and tear down again what the recording has.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object((answer.value, answer.error)))
        return answer


def pack(ending: Answer, new_modules: set[str]) -> Packed:
    """Packs an agent's ending. `new_modules` are the modules that the caller has not imported."""
    error = ending.error
    encoded, named = encode_with_classes(ending.value if error is None else error)
    has_a_finalizer = any(hasattr(cls, "__del__") for cls in named)
    packed = Packed({"value" if error is None else "error": encoded}, [], {}, has_a_finalizer)
    if error is not None:
        packed.fields["traceback"] = codec.encode(tracebacks.places(error))
    for cls in named:
        name, module = classes.name_of(cls), sys.modules.get(cls.__module__)
        is_new = cls.__module__ in new_modules
        is_own = is_new and is_users_source(getattr(module, "__file__", None))
        if is_own or cls.__module__ == "__main__" or "<locals>" in name:
            with contextlib.suppress(Exception):
                packed.classes[name] = _by_value(cls, new_modules)
        elif is_new:
            packed.libraries.append(name)
    return packed


def _by_value(cls: type, new_modules: set[str]) -> bytes:
    import cloudpickle

    for name in loaded_files().keys() & new_modules:
        cloudpickle.register_pickle_by_value(sys.modules[name])
    pickled: bytes = cloudpickle.dumps(cls)
    return pickled
