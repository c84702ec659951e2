"""What is withheld is nowhere in an export, and what is left can still be read."""

import json
import zlib

import attrs
import pytest

import redrive as library
from redrive._export import echoes
from redrive._export.echoes import Echoes
from redrive._export.redaction import redact
from redrive.engine.events import validation
from redrive.store import codec
from redrive.store.bundle import export_bundle, open_bundle
from redrive.store.events import WITHHELD, Event
from redrive.store.memory import packed
from redrive.store.runs import Store
from support.exports import decoded, redrive, spans_in, verify

PATIENT = ["Zofia", "qdiagnosis", "19610412", "Krak", "pustincabinet", "innersmith"]
PRIVATE = {
    "look_up_patient": PATIENT,
    "look_up_*": [*PATIENT, "zbederror", "ecruosni-literal"],
    "tools": [*PATIENT, "zbederror", "ecruosni-literal", "sunsh", "Lyon"],
    "prompts": ["qdiagnosis", "Krak", "vprompt", "localprompt", "xsummary", "standing instruction"],
    "world": ["19610412", "envward", "filecontent", "innersmith", "Zofia"],
    "input": ["Zofia"],
    "output": ["wprinted", "kending", "pustincabinet", "qdiagnosis"],
    "tags": ["tagvalue", "qdiagnosis"],
    "sources": ["spelled backwards", "sisongaidq", 'raise LookupError("no', 'look_up_bed("ecruosni'],
}
EVERYTHING = sorted({word for words in PRIVATE.values() for word in words})
KEPT = {
    "look_up_patient": ["Lyon", "localprompt", "wprinted", "zbederror", "tagvalue"],
    "look_up_*": ["Lyon", "vprompt", "wprinted", "kending"],
    "tools": ["vprompt", "localprompt", "wprinted"],
    "prompts": ["Lyon", "wprinted", "zbederror", "filecontent"],
    "world": ["localprompt", "wprinted"],
    "input": ["vprompt", "Lyon", "wprinted", "spelled backwards"],
    "output": ["localprompt", "filecontent"],
    "tags": ["vprompt", "Lyon"],
    "sources": ["vprompt", "Zofia", "wprinted", "standing instruction"],
}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.redrive"


def found(words, text):
    return [word for word in words if word in text or json.dumps(word)[1:-1] in text]


def test_the_original_has_every_word(clinic, tmp_path):
    redrive("export", clinic, "-o", page := tmp_path / "run.html")
    assert found([*PATIENT, "vprompt", "sisongaidq"], page.read_text()) == [*PATIENT, "vprompt", "sisongaidq"]
    assert found(EVERYTHING, decoded(clinic)) == EVERYTHING


@pytest.mark.parametrize("what", [*PRIVATE, "all"])
def test_withheld_text_is_nowhere_and_the_rest_stays(what, clinic, out):
    redrive("export", clinic, "-o", out, "--redact", what)
    redrive("export", clinic, "-o", spans := out.with_suffix(".json"), "--redact", what, "--content")
    redrive("export", clinic, "-o", page := out.with_suffix(".html"), "--redact", what)
    assert found(PRIVATE.get(what, EVERYTHING), decoded(out) + spans.read_text() + page.read_text()) == []
    assert found(KEPT.get(what, []), decoded(out)) == KEPT.get(what, [])
    assert "[withheld]" in redrive("show", out, "--all").text


def test_the_shape_of_the_run_is_left(clinic, out, tmp_path):
    redrive("export", clinic, "-o", out, "--redact")
    before, after = library.load(clinic), library.load(out)
    assert [(e.kind, e.time) for e in after.events()] == [(e.kind, e.time) for e in before.events()]
    assert [(c.type, c.effect, c.status) for c in after.calls()] == [
        (c.type, c.effect, c.status) for c in before.calls()
    ]
    [bed] = after.calls("look_up_bed")
    assert (bed.args, type(bed.result).__name__, str(bed.result)) == (
        "[withheld]",
        "LookupError",
        "[withheld]",
    )
    assert after.events()[bed.seq].withheld == ["args"]
    assert len({event.task for event in after.events()}) == len({event.task for event in before.events()})

    def models(bundle):
        redrive("export", bundle, "-o", file := tmp_path / "spans.json")
        return [
            (span["spanId"], {key: value for key, value in span["attributes"].items() if "gen_ai" in key})
            for span in spans_in(file)
            if span["name"].startswith("chat small")
        ]

    assert models(out) == models(clinic)
    assert models(out)[0][1]["gen_ai.usage.input_tokens"] > 0


def test_no_hash_is_left_to_check_a_guess_against(clinic, out):
    with Store(".").open(clinic) as log:
        seed, lines = log.start.data["seed"], {e.data["site"][1] for e in log.events() if e.kind == "read"}
    sha256 = library.load(clinic).events()[0].sources["__main__"]["sha256"]
    hashes = [seed, sha256, f"{zlib.crc32(b'19610412'):08x}", *map(str, lines - {0})]
    assert found(hashes, decoded(clinic)) == hashes
    redrive("export", clinic, "-o", out, "--redact", "weather")
    assert found(hashes, decoded(out)) == []


def test_it_is_signed_by_its_exporter_and_names_the_original(clinic, key, out, tmp_path):
    redrive("keygen", exporter := tmp_path / "exporter")
    env = {"REDRIVE_SIGNING_KEY": str(exporter)}
    said = redrive("export", clinic, "-o", out, "--redact", "tags,tool:weather", env=env).text
    original, proof = verify(clinic), verify(out, "--key", f"{exporter}.pub")
    assert (proof["verdict"], proof["redacted"]["asked"]) == ("redacted", ["tags", "tool:weather"])
    assert (proof["redacted"]["head"], proof["redacted"]["signer"]) == (original["head"], original["signer"])
    assert proof["head"] != original["head"]
    assert said.splitlines()[1] in proof["text"]
    assert verify(out, "--key", key.public, expect=1)["verdict"] == "tampered"

    redrive("import", out, "--store", store := tmp_path / "store")
    assert verify("clinic", "--store", store) == proof
    assert "clinic" in redrive("ls", "--store", store).text
    again = redrive("export", out, "-o", tmp_path / "again.redrive", "--redact", "all").text
    assert "not signed" in again
    assert verify(tmp_path / "again.redrive")["redacted"]["head"] == original["head"]
    assert verify(tmp_path / "again.redrive", "--key", key.public, expect=1)["verdict"] == "unsigned"


def test_whoever_has_the_original_can_check_the_copy(clinic, out, project):
    redrive("export", clinic, "-o", out, "--redact", "look_up_patient")
    project.redrive("export", clinic, "-o", "again.redrive", "--redact", "look_up_patient")
    assert verify(project.folder / "again.redrive")["head"] == verify(out)["head"]


def test_fields_of_a_later_release_are_not_let_through(clinic, out):
    more = {"plain": "newplain", "encoded": codec.encode("newencoded")}
    with Store(".").open(clinic) as log:
        events = [attrs.evolve(event, data={**event.data, **more}) for event in log.events()]
    export_bundle(packed("later", events, None, None), later := out.with_stem("later"))
    redrive("export", later, "-o", out, "--redact", "all")
    assert found(["newplain", "newencoded"], decoded(out)) == []


def test_nothing_re_drives_it(clinic, out, project):
    redrive("export", clinic, "-o", out, "--redact", "weather")
    refusal = project.redrive("replay", out, "--trust", expect=2).stderr
    assert "is a redacted export" in refusal and refusal.count("\n") == 1
    for command in (library.rerun, library.explore, library.debug):
        with pytest.raises(library.RedriveError, match="is a redacted export"):
            command(out, store=project.store)


@pytest.mark.parametrize("what", ["promts", "tool:tools", "look_up", "", "tags,"])
def test_a_word_that_matches_nothing_lists_what_would(what, clinic, out):
    said = redrive("export", clinic, "-o", out, "--redact", what, expect=2).text
    assert "all, models, tools" in said and "look_up_bed, look_up_patient, weather" in said
    assert not out.exists()


def test_a_bad_key_or_the_originals_own_name_is_refused(clinic, out):
    env = {"REDRIVE_SIGNING_KEY": str(out.with_name("missing"))}
    assert "No such file" in redrive("export", clinic, "-o", out, "--redact", env=env, expect=2).text
    assert "is the original" in redrive("export", clinic, "-o", clinic, "--redact", expect=2).text


@pytest.mark.parametrize(
    ("what", "name"),
    [("all", WITHHELD), ("world", WITHHELD), ("tags", WITHHELD), ("sources", "qdiagnosis.txt")],
)
def test_a_mark_about_a_file_stays_valid_and_its_path_is_withheld(what, name, clinic):
    with open_bundle(clinic) as original:
        start = attrs.evolve(original.start, data=original.start.data | {"tags": {"illness": "qdiagnosis"}})
    fields = {"type": "file", "name": "qdiagnosis.txt", "nth": 0, "what": "read", "numbers": [1]}
    log = packed("marked", [start, Event(1, "mark", "main", start.time, fields)], None, None)
    *_, mark = validation.checked(redact(log, [what]))
    assert (mark.name, mark.nth, mark.what, mark.numbers) == (name, 0, "read", [1])


def test_too_much_text_to_compare_withholds_everything(clinic, out, monkeypatch):
    monkeypatch.setattr(echoes, "MAX_TEXT", 20)
    redrive("export", clinic, "-o", out, "--redact", "look_up_patient")
    assert found(EVERYTHING, decoded(out)) == []


@pytest.mark.parametrize(
    ("withheld", "other", "is_echo"),
    [
        ("Dear Ann, your card 4242 is due", "card=4242", True),
        ("write to ann@example.com today", "To: ANN%40example.com", True),
        ("Zoë Müller", '"said Zo\\u00eb M\\u00fcller"', True),
        ({"name": "Ann"}, "{'name': 'Ann', 'age': 3} was printed", True),
        ("Please refund Ann Lee at once", {"customer": "Ann Lee"}, True),
        ('{"text": "Ann"}', b"hello Ann, how are you", True),
        ("患者は糖尿病です", "診断：糖尿病", True),  # noqa: RUF001
        ({"cents": 500}, "Refunded 500 cents", True),
        ("northward", "ward:thenorthward", True),
        ("He lives in New York now", "/search?q=New+York&page=2", True),
        ({"order": "A17"}, "your order is late", False),
        ("the parcel is on its way", "the refund is on hold", False),
        ({"role": "user", "count": 3}, "the user has 3 items", False),
    ],
)
def test_what_counts_as_a_repeat(withheld, other, is_echo):
    heard = Echoes([])
    heard.learn([withheld])
    assert heard.are_in([other]) is is_echo
