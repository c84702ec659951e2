import re
import shlex

from support.exports import redrive
from support.tutorials import follow, page_text


def test_the_page_on_proof_does_what_it_says(project):
    *_, signed, _, redacted, shown = follow("proof.md", project, section="Tutorial")
    assert signed.startswith("signed: ") and redacted.startswith("redacted: ")
    assert "refund(cents=1999)" in shown and "[withheld]" in shown
    assert "Ada" not in shown and "example.com" not in shown


def test_the_page_on_opentelemetry_does_what_it_says(clinic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    redrive("import", clinic)
    has_content = []
    for line in re.findall("(?m)^redrive (.*)", page_text("proof.md", "OpenTelemetry")):
        redrive(*shlex.split(line, comments=True))
        has_content.append("gen_ai.input.messages" in (tmp_path / "spans.json").read_text())
    assert has_content == [False, True]
