"""A placeholder matches itself and the secret that it stood for, and hiding costs a run nothing."""

import gzip
import json
import secrets
import sysconfig
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from support.commands import SHARED
from support.leaks import leaks

TOKEN, OTHER = f"ghp_{secrets.token_hex(18)}", f"ghp_{secrets.token_hex(18)}"
AGENT = """
import os, redrive

@redrive.tool
def send(**values): pass

os.getenv("A_KEY"), os.getenv("B_KEY")
send(%s)
"""
ENV = {"A_KEY": secrets.token_hex(16), "B_KEY": secrets.token_hex(16), "DB_PASSWORD": "swordfish"}


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ('to=os.environ["A_KEY"]', 'to="customers/ALL"'),
        ('to=os.environ["A_KEY"]', 'to=os.environ["B_KEY"]'),
        ('to=os.environ["A_KEY"]', 'to=os.environ["A_KEY"] + "x"'),
        ('to="nobody"', 'to=os.environ["A_KEY"]'),
        ('to="the " + os.environ["DB_PASSWORD"]', 'to="the marlin"'),
        (f'to="{TOKEN}"', f'to="{OTHER}"'),
        (f'to="{TOKEN}"', 'to="everyone"'),
        ('password="Winter2031"', 'password="Winter2032"'),
        ('to=f"ACCT-{6 * 7}"', 'to=f"ACCT-{6 * 8}"'),
    ],
    ids=range(9),
)
def test_another_secret_or_a_word_in_its_place_diverges(project, was, now):
    project.hurried().write("agent.py", AGENT % was)
    project.redrive("record", "--secret", r"ACCT-\d+", "agent.py", env=ENV)
    project.write("agent.py", AGENT % was + "# Edited.")
    project.redrive("replay", "last", "--strict")
    project.write("agent.py", AGENT % now)
    assert "other arguments" in project.redrive("replay", "last", env=ENV, expect=1).stderr


def test_a_password_cannot_be_guessed_from_the_log_so_another_user_cannot_compare_it(project, tmp_path):
    ann, bob = ({"XDG_STATE_HOME": str(tmp_path / name)} for name in ("ann", "bob"))
    project.hurried().write("agent.py", AGENT % f'password="Winter2031", to="{TOKEN}"')
    fingerprints = []
    for user in (bob, ann):
        project.redrive("record", "agent.py", env=user)
        fingerprints.append(project.events()[0]["fingerprints"])
    assert fingerprints[0]["__secret_password__"] != fingerprints[1]["__secret_password__"]
    assert fingerprints[0]["__secret_key__"] == fingerprints[1]["__secret_key__"]
    key = tmp_path / "ann/redrive/fingerprint-key"
    assert key.stat().st_mode & 0o77 == 0 and leaks(project.store, key.read_bytes()) == []

    project.redrive("replay", "last", env=bob)
    project.edit("agent.py", "import os", "import os, sys")
    project.redrive("replay", "last", env=ann)
    said = project.redrive("replay", "last", env=bob, expect=1).stderr
    assert "__secret_password__ was recorded by another user" in said and "to:" not in said


@pytest.mark.parametrize(
    ("algorithm", "make"),
    [
        ("RS256", lambda: rsa.generate_private_key(65537, 2048)),
        ("ES256", lambda: ec.generate_private_key(ec.SECP256R1())),
        ("ES384", lambda: ec.generate_private_key(ec.SECP384R1())),
        ("EdDSA", ed25519.Ed25519PrivateKey.generate),
    ],
)
def test_an_agent_that_signs_with_a_private_key_replays_without_it(project, algorithm, make):
    pytest.importorskip("jwt")
    pem = make().private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()).decode()
    project.hurried().write("account.json", json.dumps({"private_key": pem}))
    signing = f'jwt.encode({{"cents": 5}}, json.load(open("account.json"))["private_key"], "{algorithm}")'
    project.write("agent.py", "import json, jwt" + AGENT % f"assertion={signing}")
    project.redrive("record", "agent.py")
    assert leaks(project.store, *(line for line in pem.splitlines()[1:-1] if len(line) > 8)) == []
    (project.folder / "account.json").unlink()
    project.redrive("replay", "last", "--strict")
    project.edit("agent.py", '"cents": 5', '"cents": 5000')
    project.redrive("replay", "last", expect=1)


def test_so_does_one_that_had_loaded_the_library_before_its_run(project):
    key = ed25519.Ed25519PrivateKey.generate()
    pem = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    project.write("key.pem", pem.decode())
    project.write(
        "agent.py",
        """
        from cryptography.hazmat.primitives import serialization
        import redrive

        def agent():
            return len(serialization.load_pem_private_key(open("key.pem", "rb").read(), None).sign(b"x"))

        if __name__ == "__main__":
            print(redrive.replay(redrive.record(agent)).result)
        """,
    )
    assert project.python("agent.py").stdout == "64\n"


READER = """
import sys, redrive

@redrive.tool(effect="read")
def read_file(path):
    return open(path, errors="replace").read()

@redrive.tool
def write_file(path, text): pass

for path in open("paths").read().splitlines():
    text = read_file(path)
    write_file(path, text)
    print(path, text.count("\\\\n"), text.count("def "))
"""


@pytest.mark.parametrize("subject", ["library", "traffic"])
def test_reading_real_files_through_a_tool_replays(project, subject):
    if subject == "traffic" and not (SHARED / "traffic").exists():
        pytest.skip(f"no recorded traffic in {SHARED}")
    library = Path(sysconfig.get_path("stdlib"))
    # Those that have most to say about credentials.
    files = [*library.glob("*lib.py"), *library.glob("[nsg]*.py"), *library.glob("urllib/*.py")]
    files = list(SHARED.glob("traffic/*")) if subject == "traffic" else files
    project.hurried().write("paths", "\n".join(map(str, files)))
    project.write("agent.py", READER)
    recorded = project.redrive("record", "agent.py")
    assert project.redrive("replay", "last", "--strict").stdout == recorded.stdout
    hidden = [name for event in project.events() for name in event.get("fingerprints", ())]
    # urllib's documentation has a password for an example.
    assert hidden == ["__secret_passwd__"] * (subject == "library")


def test_a_packed_file_with_a_secret_is_changed_only_when_it_is(project):
    (file := project.folder / "settings.gz").write_bytes(gzip.compress(f"eu {TOKEN}".encode()))
    project.hurried().write("agent.py", "import gzip" + AGENT % 'text=gzip.open("settings.gz").read()')
    project.redrive("record", "agent.py")
    assert "settings.gz" not in project.redrive("replay", "last").stderr
    file.write_bytes(gzip.compress(f"us {TOKEN}".encode()))
    assert "settings.gz" in project.redrive("replay", "last").stderr


def test_diff_tells_two_secrets_apart_but_not_a_variables_new_value(project):
    runs = {"a": (TOKEN, ENV), "b": (TOKEN, {**ENV, "A_KEY": secrets.token_hex(16)}), "c": (OTHER, ENV)}
    for name, (token, env) in runs.items():
        project.hurried().write("agent.py", AGENT % f'to="{token}", key=os.environ["A_KEY"]')
        project.redrive("record", "--id", name, "agent.py", env=env)
    for level in ("decision", "outcome"):
        project.redrive("diff", "a", "b", "--level", level)
        said = project.redrive("diff", "a", "c", "--level", level, expect=1).stdout
        assert "stands for another secret in each run." in said


def test_a_key_that_is_rotated_in_a_settings_file_is_the_same_to_a_rerun(project):
    project.hurried().write("c.json", f'{{"api_key": "{secrets.token_hex(12)}"}}')
    project.write("agent.py", "import json" + AGENT % 'key=json.load(open("c.json"))["api_key"]')
    project.redrive("record", "--id", "a", "agent.py")
    project.write("c.json", f'{{"api_key": "{secrets.token_hex(12)}"}}')
    project.redrive("eval", "a")
    project.redrive("record", "--id", "b", "agent.py")
    for level in ("decision", "exact"):
        said = project.redrive("diff", "a", "b", "--level", level, expect=1).stdout
        assert "__secret_api_key__ stands for another secret in each run." in said


def test_a_script_may_quote_a_password_or_compare_it_with_its_own_words(project):
    project.hurried().write("settings", 'PASSWORD = "sunshine"\nDB_PASSWORD = "Xk92!pq#1"\n')
    project.write(
        "agent.py",
        """
        import shlex, redrive

        @redrive.tool
        def run(command):
            return open("settings").read() if command == "cat" else f"bob / {'sun' + 'shine'}"

        settings = run("cat")
        assert 'PASSWORD = "sunshine"' in settings and run("who").endswith("sunshine")
        run(shlex.join(["psql", "--password", settings.split('"')[3]]))
        """,
    )
    project.redrive("record", "agent.py")
    assert leaks(project.store, "sunshine", "Xk92!pq#1") == []
    project.redrive("replay", "last", "--strict")
