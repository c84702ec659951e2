"""Files that are read or written in blocks, none of which shows a secret alone."""

import base64
import gzip
import io
import random
import signal
import tarfile
import zipfile

import pytest

from support.commands import Project
from support.leaks import leaks
from support.unpacked import unpacked_texts

KEY = "Cn4ry" + "0123456789abcdefXYZ"
ENV = {"SHOP_API_KEY": KEY}
SHORT, NAMED = "w7Qp" + "2Lx9Rt4Z", "h8Kd" + "3Vb6Nm1Qs5Wx7Yt0Pz2Rc4Lf9"
KEY_LINES = base64.encodebytes(random.Random(1).randbytes(2400)).decode().split()
PEM = "\n".join(["-----BEGIN RSA " + "PRIVATE KEY-----", *KEY_LINES, "-----END RSA " + "PRIVATE KEY-----\n"])
SETTINGS = f"user: ann\npassword: {SHORT}\nport: 5432\nhost: db\n"


def noise(size, seed=0):
    """Harmless lines that compress badly."""
    chance = random.Random(seed)
    return "".join(f"{chance.randrange(10**7):07}\n" for _ in range(size // 8))


def assert_hidden(project, *secrets):
    halves = [half.encode() for each in secrets for half in (each[: len(each) // 2], each[len(each) // 2 :])]
    assert leaks(project.store, *halves) == []
    assert not [half for text in unpacked_texts(project) for half in halves if half in text]


AGENT = r"""
import bz2, gzip, lzma, os, shutil, subprocess, tarfile, zipfile

key = os.environ["SHOP_API_KEY"]

def lines(file):
    return sum(line.strip().isdigit() for line in file)

with gzip.open("in.gz", "rt") as file:
    print(lines(file))
with zipfile.ZipFile("in.zip") as archive:
    print(archive.namelist(), archive.read("last"), lines(archive.open("rows")))
with tarfile.open("in.tgz") as archive:
    print([(each.name, lines(archive.extractfile(each))) for each in archive])
with open("in.gz", "rb") as source, open("copy.gz", "wb") as target:
    shutil.copyfileobj(source, target, 5000)

rows = open("rows.txt").read()
for name, opener in (("out.gz", gzip.open), ("out.bz2", bz2.open), ("out.xz", lzma.open)):
    with opener(name, "wt") as file:
        file.write(rows + f"the key is {key}\n")
        file.write(rows)
with zipfile.ZipFile("out.zip", "w", zipfile.ZIP_DEFLATED) as archive:
    archive.writestr("rows", rows + key)
    archive.write("settings.yaml")
with zipfile.ZipFile("out.zip", "a") as archive:
    archive.writestr("more", f"again {key}")
with tarfile.open("out.tgz", "w:gz") as archive:
    archive.add("settings.yaml")
    archive.add("key.txt")
with open("wide.txt", "w", encoding="utf-16", buffering=1) as file:
    print("first", file=file)
    print(key, file=file)
print(open("wide.txt", encoding="utf-16").readline())

with open("settings.yaml", "rb") as file:
    print(file.readline(), first := file.tell(), bool(file.readline()), second := file.tell(), file.read())
    print(file.tell(), file.seek(second), file.readline(), file.seek(first), file.read(9), file.seek(-3, 2))
for name in ("settings.yaml", "key.txt"):
    for mode in ("r", "rb"):
        with open(name, mode) as file:
            print(file.read(os.path.getsize(name))[-9:])
    source, target = os.open(name, os.O_RDONLY), os.open(f"{name}.copy", os.O_WRONLY | os.O_CREAT)
    while piece := os.read(source, 7):
        os.write(target, piece)
    os.close(source), os.close(target)
with open("settings.yaml", "r+") as file:
    edited = [line.replace("5432", "6543") for line in file]
    file.seek(0)
    file.writelines(edited)
    file.truncate()
with open("key.lines", "w", buffering=1) as file:
    file.writelines(open("key.txt").read().splitlines(True))
with open("said.txt", "w") as file:
    for word in ("the key is ", key[:9], key[9:], ", thanks"):
        print(word, end="", file=file, flush=True)
with open("growing.log") as file:
    print(len(list(file)))
    with open("growing.log", "a") as more:
        more.write("one more\n")
    print(list(file))

with open("large.txt") as file:
    print(lines(file))
with open("large.txt", "rb") as source, open("large.copy", "wb") as target:
    shutil.copyfileobj(source, target)
with open("large.txt", "rb", buffering=0) as file:
    file.seek(65536)
    file.read(100)
    file.seek(300_000)
    print(file.read(8))

os.mkfifo("pipe")
for name, size, unpack in (("in.gz", 30_000, gzip.decompress), ("key.txt", 100, bytes)):
    with subprocess.Popen(f"cat {name} > pipe", shell=True), open("pipe", "rb", buffering=0) as file:
        print(unpack(b"".join(iter(lambda: file.read(size), b"")))[-9:])

left_open = open("open.gz", "wb", buffering=0)
left_open.write(gzip.compress(key.encode(), mtime=0)[:-1])
left_open.write(b"\0")
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("files")).hurried()
    folder, text = project.folder, f"{noise(200_000)}{PEM}{noise(80_000, 1)}".encode()
    (folder / "in.gz").write_bytes(gzip.compress(text, 3))
    with zipfile.ZipFile(folder / "in.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("rows", text)
        archive.writestr("last", "harmless")
    with tarfile.open(folder / "in.tgz", "w:gz") as archive:
        for name in ("a", "b"):
            (member := tarfile.TarInfo(name)).size = len(text)
            archive.addfile(member, io.BytesIO(text))
    project.write("rows.txt", noise(160_000))
    project.write("settings.yaml", SETTINGS)
    project.write("growing.log", SETTINGS)
    project.write("key.txt", PEM)
    start = noise(64_000) + PEM
    large = f"{start}{noise(66_000, 2)}".ljust(2 * 65536 - 25) + f"\nclient_secret = {NAMED}\n"
    project.write("large.txt", large + noise(200_000, 3))
    project.write("agent.py", AGENT)
    project.recording = project.redrive("record", "agent.py", env=ENV)
    return project


def test_no_secret_is_logged(recorded):
    assert "not fully replayable" not in recorded.recording.stderr
    assert_hidden(recorded, KEY, SHORT, NAMED, *KEY_LINES[::8], *KEY_LINES[18:22])


def test_the_files_are_the_real_ones(recorded):
    folder = recorded.folder
    assert KEY in gzip.decompress((folder / "out.gz").read_bytes()).decode()
    assert zipfile.ZipFile(folder / "out.zip").read("more") == f"again {KEY}".encode()
    assert (folder / "settings.yaml").read_text() == SETTINGS.replace("5432", "6543")
    for original, copy in (("in.gz", "copy.gz"), ("key.txt", "key.txt.copy"), ("large.txt", "large.copy")):
        assert (folder / original).read_bytes() == (folder / copy).read_bytes()


def test_the_replay_is_faithful(recorded):
    replay = recorded.redrive("replay", "last", "--strict")
    assert replay.stdout == recorded.recording.stdout and "faithfully" in replay.stderr


@pytest.mark.parametrize(
    ("old", "new", "file"), [("the key is", "the key was", "out.gz"), ("again", "a", "out.zip")]
)
def test_other_content_diverges(recorded, old, new, file):
    recorded.edit("agent.py", old, new)
    try:
        assert f"write {file}" in recorded.redrive("replay", "last", expect=1).stderr
    finally:
        recorded.write("agent.py", AGENT)


def test_an_archive_too_large_to_pack_again_is_left_out_only_if_it_has_a_secret(project):
    (project.folder / "harmless.gz").write_bytes(gzip.compress(noise(200_000).encode()))
    (project.folder / "secret.gz").write_bytes(gzip.compress((noise(200_000) + KEY).encode()))
    project.write(
        "agent.py",
        """
        import gzip, sys
        from redrive.adapters.stdlib.files import open_file as open_files

        open_files._MOST_PACKED = 1000
        with gzip.open(sys.argv[1]) as file:
            print(len(file.read()))
        """,
    )
    assert "not fully" not in project.redrive("record", "agent.py", "harmless.gz", env=ENV).stderr
    assert project.redrive("replay", "last").stdout == "200000\n"
    recording = project.redrive("record", "agent.py", "secret.gz", env=ENV)
    assert recording.stdout == "200024\n" and "read from secret.gz is not logged" in recording.stderr
    assert_hidden(project, KEY)
    project.redrive("replay", "last", expect=1)


def test_a_run_that_was_killed_while_it_wrote_an_archive_is_resumed(project):
    project.write(
        "agent.py",
        """
        import gzip, os, signal, redrive

        @redrive.tool(effect="read")
        def pause():
            if not os.path.exists("paused"):
                open("paused", "w").close()
                os.kill(os.getpid(), signal.SIGKILL)

        with gzip.open("log.gz", "wt") as file:
            print("before", os.environ["SHOP_API_KEY"], file=file, flush=True)
            pause()
            print("after", file=file)
        """,
    )
    project.redrive("record", "agent.py", env=ENV, expect=-signal.SIGKILL)
    project.redrive("resume", "last", env=ENV)
    assert gzip.decompress((project.folder / "log.gz").read_bytes()).decode() == f"before {KEY}\nafter\n"
    assert_hidden(project, KEY)
    project.redrive("replay", "last")


def test_of_a_compressed_file_from_before_the_run_only_digests_are_logged(project):
    project.write(
        "agent.py",
        """
        import gzip, os, redrive

        def agent():
            print(os.environ["SHOP_API_KEY"], file=log, flush=True)

        with gzip.open("log.gz", "wt", compresslevel=0) as log:
            run = redrive.record(agent)
        print({call.args["data"].partition(",")[0] for call in run.calls()})
        """,
    )
    assert project.python("agent.py", env=ENV).stdout == "{'compressed bytes'}\n"
    assert gzip.decompress((project.folder / "log.gz").read_bytes()).decode() == f"{KEY}\n"
