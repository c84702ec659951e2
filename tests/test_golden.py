"""Bundles from earlier releases still open and replay. Add to golden/, and never change what is there."""

from pathlib import Path

import pytest

from support.exports import redrive, verify

GOLDEN = Path(__file__).with_name("golden")
BUNDLES = sorted(GOLDEN.glob("*.redrive"))


@pytest.mark.parametrize("bundle", BUNDLES, ids=lambda path: path.stem)
def test_a_golden_bundle_replays(bundle, project):
    project.redrive("import", bundle, "--id", "golden")
    replay = project.redrive("replay", "golden", "--as-recorded", "--trust")
    assert replay.stdout == bundle.with_suffix(".txt").read_text(encoding="utf-8")
    assert "Not in the recording" not in replay.stderr


def test_a_signed_and_a_redacted_bundle_still_verify():
    key, copy = GOLDEN / "format1-sync-signed.pub", GOLDEN / "redacted" / "format1-sync-signed.redrive"
    signed, redacted = (verify(each, "--key", key) for each in (GOLDEN / copy.name, copy))
    assert (signed["verdict"], redacted["verdict"]) == ("signed", "redacted")
    assert (redacted["redacted"]["head"], redacted["redacted"]["signer"]) == (
        signed["head"],
        signed["signer"],
    )
    shown = redrive("show", copy).text
    assert 'find_customer: "[withheld]"' in shown and "refund(cents=1999)" in shown
