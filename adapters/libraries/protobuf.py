"""Has the agent go through a protobuf map in the order of its keys.

protobuf promises no order, and its native one changes from process to process.
"""

from collections.abc import Callable, Iterator
from typing import Any

from redrive.adapters.seams import agents_run
from redrive.scheduler.patching.patch import DoesNotFit, Patch

_MAPS = ("ScalarMapContainer", "MessageMapContainer")


def _sorting(iterate: Callable[[Any], Iterator[Any]]) -> Callable[[Any], Iterator[Any]]:
    return lambda items: iter(sorted(iterate(items))) if agents_run() else iterate(items)


def adapt(module: Any, patch: Patch) -> None:
    # The module does not export them.
    classes = [each for each in object.__subclasses__() if each.__module__ == module.__name__]
    if len(maps := [each for each in classes if each.__name__ in _MAPS]) != len(_MAPS):
        raise DoesNotFit(f"{module.__name__} has no {' and '.join(_MAPS)}")
    for cls in maps:
        patch.wrap(cls, "__iter__", _sorting)
