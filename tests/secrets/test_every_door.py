"""Every made-up credential, by every door, is in nothing that redrive keeps or makes, and the run replays."""

import contextlib
import gzip
import json
import os
import random
import shutil
import signal
import sqlite3
import time
from pathlib import Path

import pytest

from support import made_up_credentials
from support.exports import redrive
from support.leaks import places
from support.made_up_credentials import credentials
from support.raw_server import RawServer, chunked, sized

GROUPS = [
    "variable,argv,source,file,blocks,zipped_file,stdin",
    "result,lines,base64,error,stream,value,process,pipe",
    "rows,reply,chunks,argument,prompt,printed_in_pieces,logged",
    "printed,written,request,zipped_request,command,piped_in,statement,tag",
]
KILLS = int(os.environ.get("REDRIVE_TEST_KILLS", 1))


def texts(door):
    return [each.text for each in credentials(door)]


def document(door):
    return "".join(f"{text}\n\n" for text in texts(door)).encode()


@pytest.fixture
def start(project):
    shutil.copy(Path(__file__).with_name("doors.py"), project.folder)
    shutil.copy(made_up_credentials.__file__, project.folder)
    for door in ("file", "blocks", "process", "pipe", "stdin"):
        (project.folder / door).write_bytes(document(door))
    (project.folder / "zipped_file").write_bytes(gzip.compress(document("zipped_file")))
    project.write(
        "settings.py", "NOTES = [\n" + "".join(f"    {text!r},\n" for text in texts("source")) + "]"
    )
    with contextlib.closing(sqlite3.connect(project.folder / "rows")) as database, database:
        database.execute("CREATE TABLE notes (text)")
        database.executemany("INSERT INTO notes VALUES (?)", zip(texts("rows")))
    whole = document("chunks")
    pieces = [*(whole[at : at + 57] for at in range(0, len(whole), 57)), b""]
    routes = {"reply": [sized(json.dumps(texts("reply")).encode())], "chunks": [chunked(pieces)]}
    with RawServer(ok=[sized(b"")], **routes) as server, (project.folder / "stdin").open() as stdin:

        def start(doors):
            notes = {f"NOTE_{at}": text for at, text in enumerate(texts("variable") * ("variable" in doors))}
            argv = ["record", "doors.py", doors, "--", *texts("argv") * ("argv" in doors)]
            stdin.seek(0)
            return project.start(
                "-P", "-m", "redrive", *argv, env={"URL": server.env["URL"], **notes}, stdin=stdin
            )

        yield start


def misses(doors, *paths):
    """The credentials of which the first or the last eight characters are somewhere."""
    wanted = {
        int.from_bytes(piece.encode(), "little"): f"{door}: {each.name}"
        for door in doors.split(",")
        for each in credentials(door)
        for part in each.parts
        for piece in (part[:8], part[-8:])
    }
    found = set()
    for data in {data for path in paths for _, data in places(path)}:
        for shift in range(8):
            found |= wanted.keys() & memoryview(data)[shift:][: max(len(data) - shift, 0) // 8 * 8].cast("Q")
    return "; ".join(sorted({wanted[each] for each in found}))


def exported(project):
    (out := project.folder / "out").mkdir(exist_ok=True)
    for name in ("run.redrive", "run.html", "run.json"):
        (out / name).unlink(missing_ok=True)
        redrive(
            "export", "last", "--store", project.store, "-o", out / name, *["--content"] * ("json" in name)
        )
    redrive("ls", "--store", project.store)
    return out


def test_there_are_many_and_the_search_finds_each(project):
    assert len(credentials(0)) > 100
    (project.folder / "plain").write_bytes(document("x"))
    assert len(misses("x", project.folder).split("; ")) == len(credentials("x"))


@pytest.mark.parametrize("doors", GROUPS)
def test_none_is_kept_and_the_run_replays(project, start, doors):
    with start(doors) as process:
        said = process.communicate()[1]
    assert process.returncode == 0 and "not fully replayable" not in said, said[-3000:]
    assert not (missed := misses(doors, project.store, exported(project))), missed
    # After an edit, nothing is taken on trust.
    project.edit("doors.py", "import base64", "import base64, string")
    assert "faithfully" in project.redrive("replay", "last", "--strict").stderr


@pytest.mark.parametrize("doors", GROUPS)
@pytest.mark.parametrize("seed", range(KILLS))
def test_nor_after_a_kill(project, start, doors, seed):
    rng = random.Random(f"{doors} {seed}")
    with start(doors) as process:
        while not list(project.store.glob("runs/*/state")):
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 0.6))
        process.send_signal(rng.choice([signal.SIGTERM, signal.SIGKILL]))
        process.communicate()
    assert not (missed := misses(doors, project.store)), missed
