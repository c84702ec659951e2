"""The API in cells that run on a loop, as a notebook's do."""

import pytest

NOTEBOOK = """
    import sys
    import redrive
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell.instance()
    shell.run_line_magic("autoawait", sys.argv[1])
    CELLS = [
        f"import redrive, {sys.argv[1]} as library\\nsleep = library.sleep",
        "@redrive.tool(effect='read')\\nasync def look(text):\\n    await sleep(0.01)\\n    return text",
        "async def agent():\\n    return await look('<b>bold</b>') + await look('!')",
        "run = await redrive.arecord(agent)",
        "await sleep(0); print(redrive.rerun(run).result)",
        "await sleep(0); print(redrive.fork(run, at=3, set={run.calls()[1].seq: '?'}).result)",
        "await sleep(0); print(redrive.explore(run, runs=3).failures)",
    ]
    for cell in CELLS:
        shell.run_cell(cell).raise_error()
    shell.display_formatter.active_types = ["text/html"]
    print(shell.display_formatter.format(shell.user_ns["run"])[0]["text/html"])
"""


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_reruns_forks_and_exploring_work_from_a_running_loop_and_a_run_shows_its_timeline(project, backend):
    project.write("notebook.py", NOTEBOOK)
    env = {"IPYTHONDIR": str(project.folder)}
    *results, shown = project.python("notebook.py", backend, env=env, cold=True).stdout.splitlines()
    assert results == ["<b>bold</b>!", "<b>bold</b>?", "[]"]
    assert "<table>" in shown and "look(text=&quot;&lt;b&gt;bold" in shown and "<b>bold" not in shown
