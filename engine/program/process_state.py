"""The state of the process around a run: versions, variables, time zone, locale and hash seed.

A recording logs it. A replay restores what it can, and names the rest as suspects if it diverges.
"""

import _thread
import contextlib
import functools
import locale
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from redrive.engine.secrets.placeholders import could_stand_for
from redrive.engine.variables.state import environment
from redrive.scheduler.modules import imported, installed_versions
from redrive.store.events import AgentEntry, StartEvent

# The C library reads these itself, out of sight of `os.environ`'s hooks.
_NATIVE = re.compile(r"TZ|LANG|LANGUAGE|LC_[A-Z]+")
# A client that is made at import reads these. By the word that names its provider, and by its SDK.
_SDK_PREFIXES = {
    ("openai", "openai"): ("OPENAI_", "AZURE_OPENAI_"),
    ("anthropic", "anthropic"): ("ANTHROPIC_",),
    ("gemini", "google.genai"): ("GEMINI_", "GOOGLE_API_"),
}
_MOST_PACKAGES = 8
PROCESSOR_COUNTS = [name for name in ("cpu_count", "process_cpu_count") if hasattr(os, name)]
# What those gave on the machine of the run that is being replayed.
recorded_processors: dict[str, int] = {}
# Set by the command line, which pins the seed and then takes it out of the environment again.
pinned_hash_seed: str | None = None
# For adapters: each gives variables that its library may have read, with placeholders for secrets.
read_unseen: list[Callable[[], dict[str, str]]] = []

_restoring = _thread.allocate_lock()
_replays = 0
_host: tuple[dict[str, str], str] = {}, ""


def describe() -> dict[str, Any]:
    """The start event's fields about the process."""
    return {
        "python": platform.python_version(),
        "packages": installed_versions(),
        "git": _commit(os.getcwd()),
        "timezone": _timezone(),
        "locale": locale.setlocale(locale.LC_ALL),
        "processors": {name: getattr(os, name)() for name in PROCESSOR_COUNTS},
        "hash_seed": _hash_seed(),
        "hash_probe": hash("redrive"),
    }


def entry_as_run(entry: AgentEntry) -> dict[str, Any]:
    """For a run made from another. A replay starts the Python that it names, so a bundle's must not pass."""
    fields = {name: value for name, value in entry.data.items() if name not in ("python", "flags")}
    if flags := [flag for flag in entry.flags if flag == "-P" or flag in sys.orig_argv]:
        fields["flags"] = flags
    return fields | ({"python": sys.executable} if entry.python else {})


def trace() -> dict[str, Any]:
    """The OpenTelemetry span that the caller is in, if it is in one."""
    api = imported("opentelemetry.trace")
    span = api.get_current_span().get_span_context() if api else None
    if not (span and span.is_valid):
        return {}
    return {"trace": {"trace_id": f"{span.trace_id:032x}", "span_id": f"{span.span_id:016x}"}}


def is_native(name: str) -> bool:
    """Whether the C library reads this variable itself."""
    return bool(_NATIVE.fullmatch(name))


def variables(sources_already_run: Mapping[str, str]) -> dict[str, str]:
    """Variables that are read where no run sees it: natively, or while an agent was imported."""
    now, texts = environment(), list(sources_already_run.values())
    named = {name for text in texts for name in re.findall(r"""["']([A-Z][A-Z0-9_]+)["']""", text)}
    named -= {"PATH", "HOME", "PYTHONPATH", "PYTHONHASHSEED", "TMPDIR", "REDRIVE_STORE"}
    if named := named & now.keys():
        from redrive.engine.variables.at_import import read_at_import

        named = read_at_import(named, sources_already_run)
    for (word, sdk), prefixes in _SDK_PREFIXES.items() if texts else ():
        theirs = {name for name in now if name.startswith(prefixes)}
        if theirs and (sdk in sys.modules or any(word in text.lower() for text in texts)):
            named |= theirs
    found = {name: value for name, value in now.items() if _NATIVE.fullmatch(name) or name in named}
    for find in read_unseen if texts else ():
        found |= find()
    return found


@contextlib.contextmanager
def restored(start: StartEvent | Mapping[str, Any], recorded: Mapping[str, str]) -> Iterator[None]:
    """Gives the process the recorded variables, time zone, locale and processor counts.

    All threads share these, so of replays that overlap the last to end puts the host's back.
    """
    global _replays, _host
    start = start if isinstance(start, StartEvent) else StartEvent(0, "start", "main", 0, start)
    with _restoring:
        if not _replays:
            _host = environment(), locale.setlocale(locale.LC_ALL)
        _replays += 1
    try:
        with _restoring:
            unset = dict.fromkeys(filter(_NATIVE.fullmatch, _host[0]))
            # Where the log has a placeholder, the host keeps its real key.
            own = {
                name: now
                for name, now in _host[0].items()
                if name in recorded and could_stand_for(recorded[name], now)
            }
            _apply({**unset, "TZ": start.timezone, **recorded, **own}, start.locale)
            recorded_processors.clear()
            recorded_processors.update(_processors(start))
        yield
    finally:
        with _restoring:
            _replays -= 1
            if not _replays:
                _apply({**dict.fromkeys(environment()), **_host[0]}, _host[1])


def _processors(start: StartEvent) -> dict[str, int]:
    counts = start.processors
    return {name: n for name, n in counts.items() if type(n) is int} if isinstance(counts, dict) else {}


def _apply(variables: Mapping[str, str | None], locale_name: str) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        elif os.environ.get(name) != value:
            os.environ[name] = value
    time.tzset()
    # If this machine lacks the locale, `differences` says so.
    with contextlib.suppress(locale.Error):
        locale.setlocale(locale.LC_ALL, locale_name)


def differences(start: StartEvent | Mapping[str, Any]) -> Iterator[str]:
    """How this process differs from the recorded one, in ways that could explain a divergence."""
    start = start if isinstance(start, StartEvent) else StartEvent(0, "start", "main", 0, start)
    if start.python != platform.python_version():
        yield f"Python was {start.python}, and is now {platform.python_version()}"
    entry = start.entry
    if entry.python not in (None, sys.executable):
        yield f"It was recorded on {entry.python}, and this is {sys.executable}"
    if lacking := [flag for flag in entry.flags if flag[1:2] not in "BPquv" and flag not in sys.orig_argv]:
        yield f"Python had {' '.join(lacking)}, which this one lacks"
    now = installed_versions()
    moved = [
        f"{name} {was} to {now[name]}" for name, was in start.packages.items() if now.get(name, was) != was
    ]
    if moved:
        more = len(moved) - _MOST_PACKAGES
        yield f"Packages changed: {', '.join(moved[:_MOST_PACKAGES])}" + (
            f", and {more} more" if more > 0 else ""
        )
    if start.hash_probe != hash("redrive"):
        seed = start.hash_seed
        cure = f"set PYTHONHASHSEED={seed}" if seed else "record with PYTHONHASHSEED set"
        yield f"The hash seed differs, and with it the order of sets of strings: {cure}"
    if start.locale != (current := locale.setlocale(locale.LC_ALL)):
        yield f"The locale at the start was {start.locale}, and is now {current}"


def _hash_seed() -> str | None:
    seed = pinned_hash_seed or os.environ.get("PYTHONHASHSEED", "")
    return seed if seed.isdigit() and not sys.flags.ignore_environment else None


def _timezone() -> str:
    if (name := os.environ.get("TZ")) is not None:
        return name
    _, found, name = os.path.realpath("/etc/localtime").partition("/zoneinfo/")
    hours, minutes = divmod(abs(time.timezone) // 60, 60)
    return name if found else f"<{time.tzname[0]}>{'-' if time.timezone < 0 else '+'}{hours}:{minutes:02}"


@functools.cache
def _commit(folder: str) -> str | None:
    try:
        done = subprocess.run(
            ["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, stdin=subprocess.DEVNULL, text=True
        )
    except OSError:
        return None
    return done.stdout.strip() if done.returncode == 0 else None
