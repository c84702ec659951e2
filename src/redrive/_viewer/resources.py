"""What the page may ask about one run. The server answers on request, and an export holds every answer."""

from collections.abc import Callable
from typing import Any

from redrive._catalog.summary import summarize
from redrive._viewer import details, outline, story
from redrive._viewer.reading import Reading
from redrive.store.proof import verify

_VERDICTS = {
    "signed": ("good", "verified", "This record verifies: it is whole, unchanged and signed."),
    "unsigned": ("plain", "intact, unsigned", "This record is intact, but no signature says who made it."),
    "incomplete": ("warn", "incomplete", "This record is intact as far as it goes, but it has no end."),
    "redacted": ("info", "redacted", "This is an intact copy, from which some things were withheld."),
    "tampered": ("bad", "does not verify", "This record does not verify."),
}


def summary(reading: Reading, _: int) -> dict[str, Any]:
    log, start = reading.log, reading.log.start
    return summarize(log) | {
        "caller_trace": start.trace is not None,
        "gap": log.gap,
        "head": log.head,
        "forked_at": start.parent and start.parent.at,
        "finding": start.finding and start.finding.error,
    }


def proof(reading: Reading, _: int) -> dict[str, Any]:
    found = verify(reading.log, reading.key)
    tone, title, headline = _VERDICTS[found.verdict if found.holds else "tampered"]
    if found.verdict == "signed" and reading.key is None:
        # Anyone can sign, so only a key that the reader chose says whose it is.
        title, headline = (
            "signed",
            "This record is whole and signed. Check that the key below is the one you expect.",
        )
    return {"tone": tone, "title": title, "headline": headline, "text": found.text}


# Each takes one number: an event's, or a block's.
RESOURCES: dict[str, Callable[[Reading, int], Any]] = {
    "outline": outline.outline,
    "lines": outline.lines,
    "event": details.detail,
    "story": story.story,
    "sources": lambda reading, _: details.sources(reading),
    "summary": summary,
    "proof": proof,
}
