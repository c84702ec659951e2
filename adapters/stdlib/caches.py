"""Watches the project's cached functions in a server, so that a run which hits one can replay.

The real cache stays as it is, behind a wrapper: `engine/run/fills.py` says what that is for. A process with
one run has no use for this, so it is no part of the usual hooks.
"""

import functools
import gc
import inspect
import types
from collections.abc import Callable, Hashable
from typing import Any

from redrive.engine.run.fills import Cache
from redrive.engine.run.project import project_globals
from redrive.scheduler.modules import imported
from redrive.scheduler.origins import is_users_file
from redrive.scheduler.patching import registry
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import here

_LRU: Any = type(functools.cache(len))
_PROPERTY: Any = functools.cached_property
# Of objects that have a cached property, and of entries in a cache that does not say.
_MOST = 4096


class _Watched:
    """Stands in for a cached function, to which it is equal."""

    def __init__(self, cached: Any, size: int | None, key: Callable[..., Hashable] | None = None) -> None:
        vars(self).update({name: getattr(cached, name) for name in ("__module__", "__doc__", "__wrapped__")})
        # In a tuple, which the search of the heap leaves alone.
        self._redrive = cached, Cache(cached.__qualname__, size), key

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        cached, fills, make_key = self._redrive
        if here.task is None and not fills.wants_the_worlds:
            return cached(*args, **kwargs)
        key = make_key(*args, **kwargs) if make_key else (args, *kwargs.items())
        return fills.look_up(key, functools.partial(cached, *args, **kwargs))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._redrive[0], name)

    def cache_clear(self) -> None:
        self._redrive[1].clear()
        self._redrive[0].cache_clear()

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._redrive[0]

    def __hash__(self) -> int:
        return hash(self._redrive[0])

    def __reduce__(self) -> str:
        return str(self._redrive[0].__qualname__)

    def __repr__(self) -> str:
        return repr(self._redrive[0])


def _is_worth_watching(function: Any) -> bool:
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or not is_users_file(code.co_filename) or inspect.iscoroutinefunction(function):
        return False
    # The wrapper's frames would make a recursive one reach Python's limit sooner.
    return code.co_name not in (*code.co_names, *code.co_freevars)


def _watched(cached: Any) -> Any:
    is_wanted = type(cached) is _LRU and _is_worth_watching(cached.__wrapped__)
    return _Watched(cached, cached.cache_info().maxsize) if is_wanted else cached


def _lru_cache(original: Any) -> Any:
    def lru_cache(*args: Any, **kwargs: Any) -> Any:
        made = original(*args, **kwargs)
        return _watched(made) if type(made) is _LRU else lambda function: _watched(made(function))

    return lru_cache


class _WatchedProperty(_PROPERTY):  # type: ignore[misc]
    """A `cached_property` that sees its hits too, which only one that can be set does."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        get = functools.partial(super().__get__, instance, owner)
        if instance is None or (here.task is None and not self.fills.wants_the_worlds):
            return get()
        return self.fills.look_up(id(instance), get)

    def __set__(self, instance: object, value: object) -> None:
        vars(instance)[self.attrname] = value

    def __delete__(self, instance: object) -> None:
        if vars(instance).pop(self.attrname, self) is self:
            raise AttributeError(self.attrname)


def _watch_property(descriptor: Any) -> None:
    if type(descriptor) is _PROPERTY and _is_worth_watching(descriptor.func):
        descriptor.__class__, descriptor.fills = _WatchedProperty, Cache(descriptor.func.__qualname__, _MOST)


def _naming_a_property(set_name: Any) -> Any:
    def named(descriptor: Any, owner: type, name: str) -> None:
        set_name(descriptor, owner, name)
        _watch_property(descriptor)

    return named


def _cachetools(module: Any, patch: Patch) -> None:
    def watching(original: Any) -> Any:
        def cached(cache: Any, key: Any = module.keys.hashkey, *args: Any, **kwargs: Any) -> Any:
            decorate = original(cache, key, *args, **kwargs)
            size = getattr(cache, "maxsize", _MOST)
            return lambda function: (
                _Watched(decorate(function), size, key)
                if _is_worth_watching(function)
                else decorate(function)
            )

        return cached

    patch.wrap(module, "cached", watching)


def _replace(patch: Patch, cached: Any, watched: _Watched) -> None:
    # An object's attributes can be searched only once they are in a dictionary.
    for holder in gc.get_referrers(cached):
        getattr(holder, "__dict__", None)
    patch.rebind((cached, watched))


@functools.cache
def watch() -> None:
    """Watches the caches that are made from now on, and those that there are."""
    patch = Patch(registry.PYTHON, "")
    patch.wrap(functools, "lru_cache", _lru_cache)
    patch.wrap(_PROPERTY, "__set_name__", _naming_a_property)
    for each in gc.get_referrers(_LRU, _PROPERTY):
        _watch_property(each)
        if (watched := _watched(each)) is not each:
            _replace(patch, each, watched)
    for _, _, each in project_globals() if imported("cachetools") else ():
        is_cached = type(each).__module__.startswith("cachetools") or (
            inspect.isfunction(each) and "cache" in vars(each)
        )
        if is_cached and hasattr(each, "cache_key") and _is_worth_watching(each):
            _replace(patch, each, _Watched(each, getattr(each.cache, "maxsize", _MOST), each.cache_key))
    patch.apply()
    registry.with_fallback.add("cachetools")
    registry.when_imported("cachetools", "cachetools", _cachetools)
    if module := imported("cachetools"):
        registry.adapt("cachetools", module)
