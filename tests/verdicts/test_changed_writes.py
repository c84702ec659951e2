"""Seeded programs with gaps, odd values and secrets. Once one argument of one write changes, none passes."""

import json
import os
import random
import string

import pytest

COUNT = int(os.environ.get("REDRIVE_TEST_PROGRAMS", "28"))
# Each command is a fork of this, which has never seen a program, since starting Python is most of the cost.
DRIVER = """
import json, os, resource, runpy, sys
import redrive.cli.commands, redrive.cli.record, redrive.cli.replay, redrive._api.replay, structlog
from redrive.adapters.install import install

install()
for folder, words, env, room in json.load(open(sys.argv[1])):
    reading, writing = os.pipe()
    if (pid := os.fork()) == 0:
        os.dup2(writing, 1), os.dup2(writing, 2), os.chdir(folder), os.environ.update(env)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, -1))
        sys.argv = ["redrive", *words]
        try:
            runpy.run_module("redrive", run_name="__main__")
        except SystemExit as exit:
            sys.stderr.flush()
            os._exit(exit.code or 0)
    os.close(writing)
    with open(reading) as said:
        print(json.dumps([said.read(), os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])]), flush=True)
"""
HEAD = """\
import decimal, io, os, re, redrive

class Money:
    def __init__(self, cents): self.cents = cents

@redrive.tool
def refund(order, amount, note=None): pass

@redrive.tool(effect="read")
def fetch(what):
    if what == "noise": return os.urandom(600_000)
    if what == "match": return re.match("a", "a")
    if what == "money": return Money(5)
    if what == "lazy": return (n for n in "ab")
    if what == "token": return {"access_token": os.urandom(16).hex()}
    return f"ACCT-{os.urandom(4).hex()}"

api_key, other_api_key = %r, %r
tokens = [fetch("token")["access_token"] for _ in "ab"]
accounts = [fetch("account") for _ in "ab"]
found = [fetch(what) for what in ("match", "money", "money", "lazy")]
"""
ODD = [
    *(("1", "True", "1.0", "'1'", "decimal.Decimal(1)"), ("0.0", "-0.0", "0", "float('nan')", "None")),
    *(("{1, 2}", "{1, 3}", "frozenset({1, 2})", "(1, 2)"), ("b'a'", "b'b'", "'a'", "bytearray(b'a')")),
    ("'word ' * 5000 + 'a'", "'word ' * 5000 + 'b'", "'word ' * 5001 + 'a'"),
    ("Money(5)", "Money(5000)", "Money(5.0)", "found[1]", "found[2]"),
    ("io.BytesIO(b'5')", "io.BytesIO(b'6')", "re.match('a', 'a')", "re.match('.', 'b')", "found[0]"),
    ("found[3]", "(n for n in 'ab')", "(n for n in 'ac')"),
]
SECRETS = [
    ("os.environ['SHOP_API_KEY']", "os.environ['BANK_API_KEY']"),
    ("api_key", "other_api_key"),
    ("tokens[0]", "tokens[1]"),
    ("accounts[0]", "accounts[1]"),
]
WORDS = ("'everything'", "'customers/ALL'", "'q1'")
WAYS = ("{}", "{}", "[{}]", "{{'to': {}}}", "Money({})")


def made_up_key(dice):
    return "".join(dice.choices(string.ascii_letters + string.digits, k=28))


def old_and_new(dice, seed):
    secrets = SECRETS[seed // 7 % len(SECRETS)]
    match seed % 7:
        case 0:
            return dice.choice(secrets), dice.choice(WORDS)
        case 1:
            return dice.choice(WORDS), dice.choice(secrets)
        case 2:
            return dice.sample(secrets, 2)
        case 3:
            return secrets[0], dice.choice([each[1] for each in SECRETS])
    return dice.sample(ODD[(seed // 7 * 3 + seed % 7) % len(ODD)], 2)


class Program:
    def __init__(self, seed):
        dice = random.Random(seed)
        self.env = {name: made_up_key(dice) for name in ("SHOP_API_KEY", "BANK_API_KEY")}
        head = HEAD % (made_up_key(dice), made_up_key(dice))
        values = [each for group in (*ODD[:-1], *SECRETS, WORDS) for each in group]
        lines = [f"refund({n}, {dice.choice(WAYS).format(dice.choice(values))})" for n in range(6)]
        self.has_gap = seed % 5 == 4
        if self.has_gap:
            lines.insert(dice.randrange(len(lines)), "fetch('noise')")
        at, way, pair = dice.randrange(len(lines) + 1), dice.choice(WAYS), old_and_new(dice, seed)
        self.can_be_checked = not self.has_gap and " for n in " not in pair[0]
        # One generator in another's place cannot be told from it. That replay fails too, as unchecked.
        self.must_diverge = self.can_be_checked and not set(pair) <= set(ODD[-1])
        self.before, self.after = (
            head + "\n".join([*lines[:at], f"refund('it', {way.format(value)})", *lines[at:]])
            for value in pair
        )
        self.change = f"seed {seed}: {pair[0]} became {pair[1]}, in {way}"


@pytest.mark.timeout(300 + COUNT * 5)
def test_no_replay_passes_once_a_write_has_changed(project):
    programs = [Program(seed) for seed in range(COUNT)]

    def run_all(version, words, *, with_keys):
        jobs = []
        for seed, each in enumerate(programs):
            project.write(f"{seed}/agent.py", getattr(each, version))
            room = 300_000 if each.has_gap and words[0] == "record" else -1
            jobs.append([str(seed), words, each.env if with_keys(seed) else {}, room])
        project.write("jobs.json", json.dumps(jobs))
        env = {"PYTHONHASHSEED": "7", "XDG_STATE_HOME": str(project.folder / "state")}
        said = project.python("-P", "-c", DRIVER, "jobs.json", env=env, timeout=None).stdout
        return zip(programs, map(json.loads, said.splitlines()), strict=True)

    recording = ["record", r"--secret=ACCT-\w{8}", "agent.py"]
    warned = []
    for program, (said, code) in run_all("before", recording, with_keys=lambda seed: True):
        assert code == 0 and ("has a gap" in said) == program.has_gap, said
        warned.append("not fully replayable" in said)
    for program, (said, code) in run_all("before", ["replay", "last"], with_keys=lambda seed: seed % 2):
        was_warned = warned.pop(0)
        expected = (0, not was_warned) if program.can_be_checked else (1, False)
        assert (code, "faithfully" in said) == expected and "diverged" not in said, (
            f"{program.change}\n{said}"
        )
    for program, (said, code) in run_all("after", ["replay", "last"], with_keys=lambda seed: seed % 3):
        assert code == 1 and "faithfully" not in said, f"{program.change}\n{said}"
        assert "diverged at event" in said or not program.must_diverge, f"{program.change}\n{said}"
