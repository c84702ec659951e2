"""Each piece of a stream reaches the agent at once and whole. Only the log's copy waits for the next."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from redrive.store import codec
from redrive.store.events import Encoded
from redrive.store.runs import Store
from support.raw_server import KEY, RawServer, sized

TOKEN = "t0kenFromTheServer4711"
# Each of the first and the last two ends as a secret might begin.
PIECES = ["list orders", " a " + KEY[:2], KEY[2:15], KEY[15:] + ' {"access_token": "' + TOKEN[:9], TOKEN[9:]]
PIECES += ['"} ', "see http://example-host", ".test " + KEY[:9] + "?" + KEY[:5]]


def record(project, pieces, *args, options=(), expect=0):
    shutil.copy(Path(__file__).with_name("behaviours") / "in_pieces.py", project.folder)
    project.write("pieces.json", json.dumps(pieces))
    with (
        RawServer(pieces=[*map(str.encode, pieces), b""]) as server,
        project.write("typed", "".join(pieces)).open() as typed,
    ):
        env = server.env | {"SIZES": json.dumps(list(map(len, pieces)))}
        return project.redrive("record", *options, "in_pieces.py", *args, env=env, stdin=typed, expect=expect)


def printed(done):
    return {
        name: json.loads(rest) for name, rest in (line.split(" ", 1) for line in done.stdout.splitlines())
    }


def stored(project):
    with Store(project.store).open("last") as log:
        return b"".join(
            value for event in log.events() for value in event.data.values() if type(value) is Encoded
        )


@pytest.mark.parametrize("options", [(), ("--secret", r"ACCT-\d+")])
def test_every_stream_keeps_its_pieces_and_a_split_secret_is_not_logged(project, options):
    recorded, whole = record(project, PIECES, options=options), "".join(PIECES)
    assert "saw no trouble" in recorded.stderr, recorded.stderr
    assert list(printed(recorded).values()) == [[PIECES[0], len(PIECES), PIECES[-2:], whole]] * 9
    for part in (" a " + KEY[:2], KEY[:10], KEY[9:15], KEY[15:], TOKEN[:9], TOKEN[9:]):
        assert part.encode() not in stored(project)
    hidden = whole.replace(KEY, "__secret_SHOP_KEY__").replace(TOKEN, "__secret_access_token__")
    replayed = printed(project.redrive("replay", "last", "--strict"))
    assert list(replayed.values()) == [[PIECES[0], len(PIECES), PIECES[-2:], hidden]] * 9
    assert printed(project.redrive("rerun", "last"))["httpx"][-1] == hidden


@pytest.mark.parametrize("kind", ["httpx", "popen"])
def test_a_run_that_is_killed_in_mid_stream_has_the_whole_of_its_last_piece(project, kind):
    record(project, ["list orders", "more"], "killed", kind, expect=None)
    report = project.redrive("replay", "last", expect=None)
    assert "diverged" not in report.stderr and "refund" in report.stderr, report.stderr


def test_a_replay_says_when_a_killed_run_lacks_what_might_have_begun_a_secret(project):
    record(project, [KEY[:-1], "!"], "killed", "httpx", expect=None)
    with Store(project.store).open("last") as log:
        chunks = [codec.decode(event.data["value"]) for event in log.events() if "short" in event.data]
    assert chunks == [b""]
    assert "might have begun a secret" in project.redrive("replay", "last", expect=None).stderr


def test_a_pipe_that_is_read_by_the_byte_does_not_end_inside_a_secret(project):
    project.write(
        "agent.py",
        """
        import subprocess
        with subprocess.Popen("echo a $SHOP_KEY b", shell=True, stdout=subprocess.PIPE, text=True) as child:
            print("".join(iter(lambda: child.stdout.read(1), "")), end="")
        """,
    )
    assert project.redrive("record", "agent.py", env={"SHOP_KEY": KEY}).stdout == f"a {KEY} b\n"
    assert project.redrive("replay", "last").stdout == "a __secret_SHOP_KEY__ b\n"


@pytest.mark.parametrize("secret", [KEY, TOKEN])
def test_compressed_bytes_that_hold_a_secret_are_not_logged(project, secret):
    project.write(
        "agent.py",
        """
        import gzip, os, urllib.request
        text = gzip.decompress(urllib.request.urlopen(os.environ["URL"] + "/packed").read()).decode()
        request = urllib.request.Request(os.environ["URL"] + "/empty", None, {"X-Api-Key": text})
        urllib.request.urlopen(request)
        print(text)
        """,
    )
    with RawServer(
        packed=[sized(body := gzip.compress(secret.encode()), "Content-Encoding: gzip")]
    ) as server:
        assert project.redrive("record", "agent.py", env=server.env).stdout == f"{secret}\n"
    assert body not in stored(project) and secret.encode() not in stored(project)
    assert project.redrive("replay", "last").stdout.startswith("__secret_")
