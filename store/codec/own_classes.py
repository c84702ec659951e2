"""The names under which redrive's own classes are logged.

A log names a class as `module:name`, and a replay compares that name and imports it. So a class of ours that
an agent can hold or catch keeps the name that it was first logged under, wherever its code is today.
"""

# The module that logs name, the module that has the classes, and the classes.
_ROWS = (
    ("adapters.databases.sqlite", "adapters.databases.sqlite.connection", "Connection"),
    ("adapters.databases.sqlite_cursor", "adapters.databases.sqlite.cursor", "Cursor"),
    ("adapters.frameworks.langchain_changes", "adapters.frameworks.langchain.tool_changes", "_Outlet"),
    ("adapters.frameworks.mcp_connection", "adapters.frameworks.mcp.connection", "Connection Stream"),
    ("adapters.http.httpx_stream", "adapters.http.httpx_response", "Stream"),
    ("adapters.http.wire", "adapters.http.http_client", "Wire _Socket"),
    ("adapters.http.wire_response", "adapters.http.http_client", "HTTPResponse"),
    ("adapters.numpy_random", "adapters.libraries.numpy_random", "Generator _Global"),
    ("adapters.remote", "adapters.proxies", "Remote"),
    (
        "adapters.stdlib.async_processes",
        "adapters.stdlib.processes.async_subprocesses",
        "_AnyioProcess _AnyioStream _AsyncioProcess _Reader _TrioProcess _TrioStream _Writer",
    ),
    ("adapters.stdlib.env_files", "adapters.stdlib.environment.env_files", "OnDemand"),
    ("adapters.stdlib.environment", "adapters.stdlib.environment.environ", "_Copy"),
    (
        "adapters.stdlib.file_objects",
        "adapters.stdlib.files.file_objects",
        "BufferedRandom BufferedWriter FileIO ShiftedReader ShiftedText TextIOWrapper",
    ),
    ("adapters.stdlib.folders", "adapters.stdlib.files.folders", "DirEntry _Scan"),
    ("adapters.stdlib.processes", "adapters.stdlib.processes.subprocesses", "_Pipe _Popen"),
    ("adapters.stdlib.scratch", "adapters.isolation.write_overlay", "Sparing"),
    ("engine.as_printed", "engine.values.as_printed", "AsPrinted"),
    ("engine.divergence", "engine.run.divergence", "Diverged Stopped"),
    ("engine.explore.pending", "engine.sources.reorder.pending", "Fault"),
    ("engine.explore.schedule", "engine.explore.schedule", "Finding"),
    ("engine.handles", "engine.tools.handles", "HandleUsed Inert"),
    ("engine.history", "engine.logs.history", "Run"),
    ("engine.reexecute.rerun", "engine.reexecute.rerun_source", "Unanswered"),
    ("engine.resources", "engine.tools.resources", "Resource"),
    ("engine.run", "engine.run.active_run", "WriteRefused"),
    ("engine.seal", "engine.run.isolation", "Refused"),
    ("engine.streams", "engine.tools.generators", "AsyncRelay"),
    ("scheduler.rebinding", "scheduler.patching.rebinding", "Replacement"),
    ("scheduler.runtimes.locks", "scheduler.runtimes.threads.locks", "Lock SimpleQueue"),
)

LOGGED_NAMES = {
    f"redrive.{home}:{name}": f"redrive.{logged}:{name}"
    for logged, home, names in _ROWS
    for name in names.split()
}
REAL_NAMES = {logged: real for real, logged in LOGGED_NAMES.items()}
# Importing one of these libraries applies its adapter, which must not be half imported by then.
LIBRARY_FIRST = {
    "redrive.adapters.databases.sqlite.connection": "sqlite3",
    "redrive.adapters.databases.sqlite.cursor": "sqlite3",
    "redrive.adapters.libraries.numpy_random": "numpy.random",
}
