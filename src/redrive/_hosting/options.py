"""Which requests are recorded and kept, and how they are tagged."""

import fnmatch
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, TypedDict

import attrs

from redrive._settings import RecordingKeywords, as_list
from redrive.store.errors import RedriveError


class _Selecting(TypedDict, total=False):
    """The options that are a server's own."""

    # The share of requests to record.
    sample: float
    keep: Literal["all", "failed"]
    # Globs of paths that are never recorded.
    skip: Iterable[str]
    # By tag: the header that gives its value.
    tag_headers: Mapping[str, str]
    # Such as `/customers/{customer}`: a path that begins so gives a tag for each parameter.
    tag_paths: Iterable[str]


class Keywords(_Selecting, RecordingKeywords):
    """The options of `redrive.asgi` and `redrive.wsgi`."""


def _template(text: str) -> re.Pattern[str]:
    parts = re.split(r"\{(\w+)\}", text.rstrip("/"))
    names = parts[1::2]
    if (
        not (text.startswith("/") and names)
        or len(set(names)) < len(names)
        or not all(map(str.isidentifier, names))
    ):
        raise RedriveError(f"A path to take tags from looks like /customers/{{customer}}, not {text!r}.")
    parts[::2], parts[1::2] = map(re.escape, parts[::2]), (f"(?P<{name}>[^/]+)" for name in names)
    return re.compile("".join(parts) + "(?:/|$)")


@attrs.frozen(slots=False)
class Selection:
    """The checked options that are a server's own."""

    sample: float
    keeps_all: bool
    _skip: Sequence[str]
    _tag_headers: Mapping[str, str]
    _tag_paths: Sequence[re.Pattern[str]]

    @classmethod
    def of(cls, given: Keywords) -> "Selection":
        for name in given.keys() - Keywords.__annotations__.keys():
            raise TypeError(f"There is no option {name!r}, only {', '.join(Keywords.__annotations__)}.")
        sample, keep = given.get("sample", 1), given.get("keep", "all")
        if not (isinstance(sample, int | float) and 0 <= sample <= 1):
            raise RedriveError(f"sample must be a number from 0 to 1, not {sample!r}.")
        if keep not in ("all", "failed"):
            raise RedriveError(f"keep must be 'all' or 'failed', not {keep!r}.")
        return cls(
            sample,
            keep == "all",
            as_list(given.get("skip", ())),
            {tag: header.lower() for tag, header in given.get("tag_headers", {}).items()},
            list(map(_template, as_list(given.get("tag_paths", ())))),
        )

    @functools.cached_property
    def _skipped(self) -> re.Pattern[str]:
        return re.compile("|".join(map(fnmatch.translate, self._skip)) or "(?!)")

    @property
    def leaves_some_out(self) -> bool:
        return self.sample < 1 or bool(self._skip)

    def skips(self, path: str) -> bool:
        return self._skipped.match(path) is not None

    def tags_for(self, path: str, headers: Iterable[Sequence[str]]) -> dict[str, str]:
        """`headers` have had their credentials hidden."""
        named = {name.lower(): value for name, value in headers} if self._tag_headers else {}
        tags = {tag: named[header] for tag, header in self._tag_headers.items() if header in named}
        for template in self._tag_paths:
            if found := template.match(path):
                tags |= found.groupdict()
        return tags
