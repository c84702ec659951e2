"""A replay serves what was read, and changes no file."""

import os
import shutil

from redrive.store.events import Encoded
from redrive.store.runs import Store
from support.commands import Project


def logged(project):
    with Store(project.store).open("last") as log:
        fields = [value for event in log.events() for value in event.data.values()]
    return b"".join(value if isinstance(value, Encoded) else ascii(value).encode() for value in fields)


def test_r13_replay_uses_what_was_read_then_and_changes_nothing(project, tmp_path, files_in):
    project.write("prompts/system.txt", "Be brief.")
    project.write("old.txt", "stale")
    project.write(
        "agent.py",
        """
        import logging, os, shutil
        from pathlib import Path

        logging.basicConfig(filename="agent.log", filemode="w", level="INFO")
        here = Path(__file__).resolve().parent
        prompts = {path.name: path.read_text() for path in (here / "prompts").iterdir()}
        print(prompts)
        logging.info("read %s", prompts)
        with open(here / "memory.txt", "a") as memory:
            memory.write("met Ann\\n")
        shutil.copy("old.txt", here / "backup.txt")
        os.remove("old.txt")
        """,
    )
    recorded = project.redrive("record", "agent.py").stdout
    assert "Be brief." in recorded
    assert "Be brief." in (project.folder / "agent.log").read_text()
    calls = {event["name"]: event["effect"] for event in project.events() if event["kind"] == "call"}
    assert calls == dict.fromkeys(
        ["open memory.txt", "write memory.txt", "copy old.txt", "remove old.txt"], "write"
    )

    project.write("prompts/system.txt", "Ramble.")
    project.write("prompts/new.txt", "More.")
    project.write("old.txt", "fresh")
    before = files_in(project.folder)
    assert project.redrive("replay", "last").stdout == recorded
    assert files_in(project.folder) == before

    checkout = Project(tmp_path / "deeper" / "checkout")
    shutil.copy(project.folder / "agent.py", checkout.folder)
    assert checkout.redrive("replay", "last", "--store", project.store).stdout == recorded
    assert os.listdir(checkout.folder) == ["agent.py"]

    project.edit("agent.py", "met Ann", "met Bob")
    assert 'recorded "met Ann\\n", now "met Bob\\n"' in project.redrive("replay", "last", expect=1).stderr


def test_secrets_in_files_stay_out_of_the_log(project):
    secrets = ["first-" + "q7" * 8, "second " + "z3" * 8, "third-" + "k5" * 8, "sk-" + "a1" * 20]
    project.write(".env", f'REGION=eu\nSHOP_API_KEY={secrets[0]}\nexport DB_PASSWORD="{secrets[1]}"\n')
    project.write("token.txt", f"{secrets[2]}\n")
    # The key lies across two blocks.
    project.write("notes.txt", f"{'x' * 65_520} {secrets[3]} end\n")
    project.write(
        "agent.py",
        """
        import os, dotenv

        dotenv.load_dotenv()
        print(os.environ["REGION"], os.environ["SHOP_API_KEY"], open("token.txt").read().strip())
        print(open("notes.txt").readline().split()[1:])
        """,
    )
    assert project.redrive("record", "agent.py").stdout.startswith(f"eu {secrets[0]} {secrets[2]}")
    assert [secret for secret in secrets if secret[-12:].encode() in logged(project)] == []
    for name in (".env", "token.txt", "notes.txt"):
        (project.folder / name).unlink()
    replayed = project.redrive("replay", "last").stdout
    assert replayed == "eu __secret_SHOP_API_KEY__ __secret_token__\n['__secret_key__', 'end']\n"


def test_only_what_is_needed_is_logged(project):
    with open(project.folder / "huge.bin", "wb") as huge:
        huge.truncate(1 << 32)
    project.write(
        "agent.py",
        """
        import certifi, inspect, mimetypes, traceback, zoneinfo

        with open("huge.bin", "rb") as huge:
            print(huge.read(4), huge.seek(-4, 2), huge.read())
        print(len(certifi.contents()) > 0, mimetypes.guess_type("a.txt"), len(inspect.getsource(inspect)) > 0)
        print(traceback.format_stack()[-1])
        """,
    )
    recorded = project.redrive("record", "agent.py").stdout
    assert len(logged(project)) < 100_000
    assert {
        event["source"].split()[-1] for event in project.events() if "file" in event.get("source", "")
    } == {"huge.bin"}
    (project.folder / "huge.bin").unlink()
    assert project.redrive("replay", "last").stdout == recorded


def test_going_round_the_file_object_is_a_leak(project):
    project.write("data.bin", "abc")
    project.write(
        "agent.py",
        """
        import io

        with open("data.bin", "rb") as file:
            print(io.FileIO(file.fileno(), closefd=False).read())
        """,
    )
    recording = project.redrive("record", "agent.py")
    assert recording.stdout == "b'abc'\n"
    assert "using the descriptor of data.bin (agent.py:5" in recording.stderr
    assert "Refused" in project.redrive("replay", "last", expect=1).stderr


def test_a_tool_that_flushes_the_agents_text_is_a_leak(project):
    project.write(
        "agent.py",
        """
        import redrive

        with open("trace.txt", "w") as trace:
            trace.write("agent ")
            redrive.tool(lambda: trace.write("tool"))()
        """,
    )
    assert "flush the file after writing" in project.redrive("record", "agent.py").stderr
    project.redrive("replay", "last", expect=1)
    assert (project.folder / "trace.txt").read_text() == "agent tool"


def test_a_dotenv_file_keeps_no_short_password_webhook_or_connection_key(project):
    hidden = ["Tr0ub4dor&3", "s3 cret", "madeUpHookPart123456", "x9FkZVVwS2V5MTIzNDU2Nzg5MA=="]
    settings = [
        f"DB_PASSWORD={hidden[0]}",
        f"export MAIL_PASS='{hidden[1]}'",
        f"CHAT_WEBHOOK_URL=https://chat.example/hooks/{hidden[2]}",
        f'STORAGE="AccountName=x;AccountKey={hidden[3]};Suffix=example"',
        "ASK_PASSWORD=true",
        "TOKEN_LIMIT=4096",
        "EMPTY_PASSWORD=''",
    ]
    project.write(".env", "\n".join(settings))
    project.write("agent.py", "import dotenv\nprint(*list(dotenv.dotenv_values().values())[2:])")
    assert hidden[2] in project.redrive("record", "agent.py").stdout
    assert [each for each in hidden if each.encode() in logged(project)] == []
    assert project.redrive("replay", "last").stdout == (
        "https://chat.example/hooks/__secret_CHAT_WEBHOOK_URL__ "
        "AccountName=x;AccountKey=__secret_STORAGE_AccountKey__;Suffix=example true 4096 \n"
    )
