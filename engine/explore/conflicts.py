"""Finds the calls of one schedule that conflict: two tasks name the same thing, and one of them writes.

No call says what it touches, so every short value in it may name something: a URL, a file, a table, a key.
The fewer tasks use a name, the more it says. It is a guess, and so it only ever orders the search.
"""

import collections
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from redrive.engine.events import call_keys
from redrive.engine.run.calls import Call
from redrive.engine.sources.reorder.choices import Option, Way
from redrive.store import codec

# A path, an address or a URL without its query stays whole.
_NAME = re.compile(r"[\w/][\w./:@-]*")
# What a call touches is named near its start. The rest is content.
_MOST_NAMES, _MOST_CHARACTERS = 30, 300
# Of the tasks that use a name after a call, how many are its rivals. The others are rivals of those.
_MOST_RIVALS = 3

# By the start of their paths, the tasks whose later calls conflict with one, and how many tasks use the name.
Rivals = dict[str, int]


def rivals(taken: Sequence[Option]) -> dict[Option, Rivals]:
    """The rivals of each answer among `taken` that has any."""
    answers = [
        (option, option.subject.call, _names(option.subject.call))
        for option in taken
        if option.way is Way.ANSWER and option.label.what.endswith(" #0")
    ]
    users: dict[str, set[str]] = collections.defaultdict(set)
    for option, _, names in answers:
        for name in names:
            users[name].add(option.label.task)
    found: dict[Option, Rivals] = {}
    # By name and by whether they write: the next tasks to use it, the nearest last.
    later: dict[tuple[str, bool], dict[str, None]] = collections.defaultdict(dict)
    for option, call, names in reversed(answers):
        task, is_write = option.label.task, call.effect == "write"
        # The rarest name comes last, and so its count is the one that stays.
        for count, name in sorted(((len(users[each]), each) for each in names), reverse=True):
            if count == 1:
                break
            for other in (*later[name, True], *(later[name, False] if is_write else ())):
                if other != task:
                    found.setdefault(option, {})[_parting(other, task)] = count
            tasks = later[name, is_write]
            tasks.pop(task, None)
            tasks[task] = None
            if len(tasks) > _MOST_RIVALS:
                del tasks[next(iter(tasks))]
    return found


def _parting(rival: str, task: str) -> str:
    """The rival's branch of the task tree, which takes the lead as a whole. The rival may not exist yet."""
    parts = rival.split("/")
    shared = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], zip(parts, task.split("/")))))  # noqa: B905
    return "/".join(parts[: shared + 1]) + "/"


def _names(call: Call) -> set[str]:
    # A prompt mentions everything, and a checkpoint stores everything.
    if call.type == "model" or call_keys.is_bookkeeping(call.name):
        return set()
    return set(itertools.islice(_names_in([call.name, codec.to_json(call.args)]), _MOST_NAMES))


def _names_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [each for key, each in value.items() if key != "headers"]
    if isinstance(value, list):
        for each in value:
            yield from _names_in(each)
    elif value is not None and not isinstance(value, bool):
        yield from _NAME.findall(str(value), 0, _MOST_CHARACTERS)
