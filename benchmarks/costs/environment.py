"""Where the peers are installed, and all that a measured process inherits."""

import functools
import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
README = ROOT / "benchmarks" / "README.md"
MANUAL_PAGE = ROOT / "docs" / "performance.md"
BUILD = ROOT / "build" / "costs"
PEERS = [
    *("reeltime==1.0.0", "dbos==3.9.0", "vcrpy==10.0.0", "cassetter==0.17.0", "retracesoftware==0.2.30"),
    "matplotlib",
]
# At the versions that redrive is measured with.
SHARED = [
    "anyio",
    "httpx",
    "httpx2",
    "langgraph",
    "langgraph-checkpoint-sqlite",
    "openai",
    "pydantic",
    "trio",
]
# Nothing else, so no key, proxy or setting (such as RETRACE_AUTO_DEBUG) can send a peer to a hosted service.
VARIABLES = {
    **{name: os.environ[name] for name in ("PATH", "HOME", "LANG") if name in os.environ},
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


@functools.cache
def peers_python() -> str:
    uv, folder = shutil.which("uv") or str(ROOT / ".tools" / "bin" / "uv"), BUILD / "peers"
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, folder], check=True)
    shared = [f"{name}=={version(name)}" for name in SHARED]
    subprocess.run([uv, "pip", "install", "--quiet", "--python", python, *PEERS, *shared], check=True)
    return str(python)
