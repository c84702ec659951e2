"""Keeps the other tests' modules out of `sys.modules` while a file's tests run.

A run that is recorded in pytest's process keeps every loaded module of the project as its sources, and
searches each for credentials. With the whole suite loaded, that would be seconds for each recording.
"""

import sys
from types import ModuleType

from redrive.engine.run import project
from support.commands import ROOT

_TESTS = str(ROOT / "tests")
_known = {}


def keep_only(*roots):
    """Of the modules under tests/, leaves these, and those that their globals come from."""
    _known.update((name, each) for name, each in sys.modules.copy().items() if _is_of_the_tests(each))
    needed = {each.__name__ for each in roots}
    waiting = list(roots)
    for module in waiting:
        new = {_home_of(each) for each in list(vars(module).values())} & _known.keys() - needed
        needed |= new
        waiting += map(_known.get, new)
    for name, module in _known.items():
        if name in needed or hasattr(module, "__path__"):
            sys.modules[name] = module
        else:
            sys.modules.pop(name, None)
    # It notices a change only by the number of modules.
    project._project_modules.cache_clear()


def _is_of_the_tests(module):
    return str(getattr(module, "__dict__", {}).get("__file__")).startswith(_TESTS)


def _home_of(value):
    return value.__name__ if type(value) is ModuleType else str(getattr(value, "__module__", None))
