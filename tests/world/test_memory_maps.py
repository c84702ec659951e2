"""`mmap` of the agent's files, and links that `realpath` follows."""

import random

import pytest

from support.provider import OPENAI_KEY


@pytest.fixture
def project(project):
    return project.hurried()


def test_maps_replay_without_their_files(project):
    project.write(
        "agent.py",
        """
        import mmap, os, zlib
        from mmap import ACCESS_COPY, ACCESS_READ, PAGESIZE
        fd = os.open("data.bin", os.O_RDONLY)
        os.read(fd, 3)
        whole = mmap.mmap(fd, 0, access=ACCESS_READ)
        print(os.read(fd, 3), type(whole), whole.size(), whole)
        os.close(fd)
        print(zlib.crc32(whole), isinstance(whole, mmap.mmap))
        with open("data.bin", "rb") as file:
            with mmap.mmap(file.fileno(), 10, access=ACCESS_COPY, offset=PAGESIZE) as part:
                part[:2] = b"ab"
                print(part[:], part.size(), file.read(4))
        for name, mode, options in [
            ("empty", "rb", dict(length=0, access=ACCESS_READ)),
            ("small", "rb", dict(length=99, prot=mmap.PROT_READ)),
            ("small", "rb", dict(length=0, prot=mmap.PROT_READ, offset=PAGESIZE)),
            ("small", "rb", dict(length=0)),
            ("small", "ab", dict(length=0, access=ACCESS_READ)),
        ]:
            with open(name, mode) as file:
                try:
                    mmap.mmap(file.fileno(), **options)
                except (OSError, ValueError) as error:
                    print(repr(error))
        with open("small", "r+b", buffering=0) as file:
            with mmap.mmap(file.fileno(), 0, access=ACCESS_READ) as small:
                print(small[:])
            file.write(b"changed once it is closed")
        print(len(mmap.mmap(-1, 5)))
        """,
    )
    (project.folder / "data.bin").write_bytes(random.Random(1).randbytes(1_200_000))
    project.write("empty", "")
    project.write("small", "small")
    plain = project.python("agent.py").stdout
    assert plain.count("Error") == 5
    project.write("small", "small")
    recorded = project.redrive("record", "agent.py")
    assert recorded.stdout == plain and "saw no trouble" in recorded.stderr
    for name in ("data.bin", "empty", "small"):
        (project.folder / name).unlink()
    assert project.redrive("replay", "last").stdout == plain


@pytest.mark.parametrize("length", ["0", "os.fstat(fd).st_size"])
def test_a_secret_in_a_map_stays_out_of_the_log(project, length):
    project.write("keys.txt", f"first\n{OPENAI_KEY}\nlast\n")
    project.write(
        "agent.py",
        f"""
        import mmap, os
        fd = os.open("keys.txt", os.O_RDONLY)
        print(mmap.mmap(fd, {length}, access=mmap.ACCESS_READ)[:].split()[::2])
        """,
    )
    project.redrive("record", "agent.py", env={"OPENAI_API_KEY": OPENAI_KEY})
    assert OPENAI_KEY not in str(project.events())
    assert project.redrive("replay", "last").stdout == "[b'first', b'last']\n"


@pytest.mark.parametrize(
    ("use", "warning"),
    [
        ("view = mmap.mmap(fd, 0); view[:2] = b'no'", "a memory map that can write to data"),
        (
            "view = mmap.mmap(fd, 0, access=mmap.ACCESS_READ); os.write(fd, b'no')",
            "changed while it was mapped",
        ),
    ],
)
def test_a_map_that_changes_is_a_leak(project, use, warning):
    project.write("data", "ok")
    project.write(
        "agent.py", f"import mmap, os; fd = os.open('data', os.O_RDWR); {use}; print(view[:]); del view"
    )
    recorded = project.redrive("record", "agent.py")
    assert recorded.stdout == "b'no'\n" and warning in recorded.stderr and "not fully" in recorded.stderr
    data = project.write("data", "ok")
    assert warning in project.redrive("replay", "last", expect=1).stderr
    assert data.read_text() == "ok"


def test_a_link_leads_where_it_did(project):
    project.write("v1/prompt", "Be brief.")
    (link := project.folder / "current").symlink_to("v1")
    project.write("agent.py", "from pathlib import Path; print(Path('current/prompt').resolve().read_text())")
    project.redrive("record", "agent.py")
    link.unlink()
    moved = project.folder.rename(project.folder.with_name("moved"))
    assert project.redrive("replay", "last", cwd=moved).stdout == "Be brief.\n"
