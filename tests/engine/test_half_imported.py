"""Another thread of a server may be in the middle of importing a library that redrive looks into."""

import pytest

PROGRAM = """
    import importlib, sys, threading, redrive

    name, begun, go_on = sys.argv[1], threading.Event(), threading.Event()

    def pause_at_its_first_line(frame, event, arg):
        if frame.f_globals.get("__name__") == name:
            begun.set()
            go_on.wait()

    def load():
        sys.settrace(pause_at_its_first_line)
        importlib.import_module(name)

    @redrive.tool
    async def add(a, b):
        return a + b

    async def agent():
        return await add(1, 2)

    (loader := threading.Thread(target=load)).start()
    begun.wait()
    try:
        print(redrive.replay(redrive.record(agent, backend="asyncio")).result)
    finally:
        go_on.set()
"""


@pytest.mark.parametrize("module", ["structlog.contextvars", "opentelemetry.trace"])
def test_a_run_begins_while_a_library_is_being_imported(project, module):
    project.write("server.py", PROGRAM)
    done = project.python("server.py", module)
    assert (done.stdout, done.stderr) == ("3\n", "")


def test_a_library_that_was_half_imported_is_patched_once_it_is_whole(project):
    then = """
    loader.join()
    import numpy.random
    run = redrive.record(lambda: numpy.random.rand())
    print(redrive.replay(run).result == run.result, run.notes)
    """
    project.write("server.py", PROGRAM + then)
    assert project.python("server.py", "numpy.random").stdout == "3\nTrue []\n"
