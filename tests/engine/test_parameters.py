import inspect
import itertools

import pytest

from redrive.engine.tools.dispatch import Parameters


@pytest.mark.parametrize(
    "fn", [lambda a, b=2, c=3: 0, lambda a, /, b: 0, lambda a, *, c=3: 0, lambda *a, **b: 0, lambda: 0]
)
def test_arguments_are_named_as_python_binds_them(fn):
    keywords = (each for count in range(4) for each in itertools.permutations("abcd", count))
    for count, names in itertools.product(range(5), keywords):
        args, kwargs = tuple(range(10, 10 + count)), dict.fromkeys(names, "given")
        try:
            bound = inspect.signature(fn).bind(*args, **kwargs)
            bound.apply_defaults()
            expected = bound.arguments
        except TypeError:
            expected = {"args": args, "kwargs": kwargs}
        assert list(Parameters(fn).logged(args, kwargs).items()) == list(expected.items())
