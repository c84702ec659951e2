"""Bundles from earlier releases still open and replay. Add to golden/, and never change what is there."""

from pathlib import Path

import pytest

BUNDLES = sorted(Path(__file__).with_name("golden").glob("*.redrive"))


@pytest.mark.parametrize("bundle", BUNDLES, ids=lambda path: path.stem)
def test_a_golden_bundle_replays(bundle, project):
    project.redrive("import", bundle, "--id", "golden")
    replay = project.redrive("replay", "golden", "--as-recorded", "--trust")
    assert replay.stdout == bundle.with_suffix(".txt").read_text(encoding="utf-8")
    assert "Not in the recording" not in replay.stderr
