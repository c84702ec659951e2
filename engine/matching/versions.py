"""One question that got several answers: which of them holds after the writes made so far."""

import itertools

from redrive.engine.matching import questions
from redrive.engine.matching.book import Book, Entry


def holding(book: Book, entries: list[Entry], done: int) -> tuple[list[Entry], bool]:
    """The answers of the world's present state, and whether the recording proves that they are."""
    states, passed, is_sure = [[entries[0]]], [], True
    for earlier, later in itertools.pairwise(entries):
        between = later.by & ~earlier.after
        if between and earlier.said() != later.said():
            states.append([])
            passed.append(bool(done & _likeliest_cause(book, earlier, between).bit))
            is_sure &= done & between in (0, between)
        states[-1].append(later)
    return states[sum(passed)], is_sure and passed == sorted(passed, reverse=True)


def _likeliest_cause(book: Book, earlier: Entry, between: int) -> Entry:
    """A write about the same things, by whoever had just asked."""
    asked = set(questions.words(earlier.call.data["args"]))

    def likelihood(write: Entry) -> tuple[bool, bool]:
        is_related = not asked.isdisjoint(questions.words(write.call.data["args"]))
        return is_related, write.call.task == earlier.call.task

    return max((write for write in book.writes if write.bit & between), key=likelihood)
