"""The events of a log, with one class for each kind. docs/format.md says what the fields mean.

The annotations below are the log's only schema. A field with a default may be absent from the log, and
reads as that default. The store refuses an event that lacks an `Essential` field, and
`engine.events.validation` checks all the others. A field annotated as a tuple is a JSON array, and so a list.

An event's attributes are a view of its stored fields: `data` is the instance's `__dict__`. So nothing is
copied when a log is read, and no code is generated for each class when a program starts.
"""

import re
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Final,
    Literal,
    Self,
    TypedDict,
    TypeVar,
    get_args,
    get_origin,
)

import attrs

# What a redacted log has in place of a payload.
WITHHELD = "[withheld]"
# Among the lengths in `cuts`: the end of one HTTP chunk, and of the whole body.
CHUNK_END, BODY_END = -1, -2


class Encoded(bytes):
    """A value of the agent's, as the codec wrote it."""

    __slots__ = ()


class Holding:
    """In the annotation of an `Encoded` field, gives the type that the field must decode to."""

    def __init__(self, annotation: object) -> None:
        self.annotation = annotation


class KeptSource(TypedDict):
    """The text of one of the project's modules."""

    # Relative to the run's folder, if it is inside.
    path: str
    text: str
    # Of the text before its secrets were taken out.
    sha256: str


_T = TypeVar("_T")
ESSENTIAL = "essential"
# For a field that may be stored as null. In any other that has a default, None stands only for absence.
NULLABLE = "nullable"
# The store neither writes nor reads an event that lacks such a field.
Essential = Annotated[_T, ESSENTIAL]
_Sources = Annotated[Encoded, Holding(dict[str, KeptSource])]
# For each chained error, its frames: file, function, line, last line, column and last column.
_Traceback = Annotated[Encoded, Holding(list[list[tuple[str, str, int, int, int, int]]])]
_EMPTY: Mapping[str, Any] = MappingProxyType({})


# Records within the start event


@attrs.frozen(init=False)
class _StoredRecord:
    """The attrs class behind every record, which makes them all frozen and comparable."""

    data: Mapping[str, Any]


class Record(_StoredRecord):
    """A JSON object within an event, whose fields are attributes."""

    def __new__(cls, data: Mapping[str, Any]) -> Self:
        if cls is AgentEntry and isinstance(kind := data.get("kind"), str):
            cls = _ENTRIES.get(kind, cls)  # type: ignore[assignment]
        self, data = object.__new__(cls), data if type(data) is dict else dict(data)
        object.__setattr__(self, "__dict__", data)
        object.__setattr__(self, "data", data)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.data,)


class Nested(property):
    """The descriptor of a field that holds a `Record`."""


def _nested(name: str, record: type[Record]) -> Any:
    return Nested(lambda self: record(fields) if type(fields := self.data.get(name)) is dict else None)


class Served(Record):
    """The state of the server in which a served agent ran."""

    salt: str
    clock: float

    @property
    def is_async(self) -> bool:
        return bool(self.data["async"])


# The stored name is a keyword.
Served.__annotations__["async"] = bool


class Hosted(Record):
    """How a server, a queue or a test runner called the agent."""

    protocol: Literal["asgi", "wsgi", "celery", "pytest"]
    # The first three are start-ups.
    stage: Literal["import", "lifespan", "fixture", "request", "server"]
    # For a factory, which gives the app: its arguments, as Python literals.
    call: str | None = None


class AgentEntry(Record):
    """How the agent was started. `AgentEntry(fields)` gives an instance of the subclass for its `kind`."""

    kind: Literal["script", "module", "function"]
    path: Annotated[str | None, NULLABLE] = None
    module: str | None = None
    # Python's flags in the command, and that Python if `record` was started on another.
    flags: Sequence[str] = ()
    python: str | None = None


class ScriptEntry(AgentEntry):
    """The agent is a script, as in `python PATH`."""

    path: str


class ModuleEntry(AgentEntry):
    """The agent is a module, as in `python -m MODULE`."""

    module: str


class FunctionEntry(AgentEntry):
    """The agent is a function."""

    module: str
    name: str
    backend: str
    path: str | None
    importable: bool
    package: Annotated[str | None, NULLABLE] = None
    # How many of the recorded arguments a `partial` had bound.
    bound: int = 0
    handles: Mapping[str, str] = _EMPTY
    served: Served | None = _nested("served", Served)
    hosted: Hosted | None = _nested("hosted", Hosted)


class Parent(Record):
    """The run that a rerun, a fork or a finding was made from."""

    run: str
    head: str
    at: int | None = None


class Trace(Record):
    """The OpenTelemetry span within which the run began."""

    trace_id: Annotated[str, re.compile("[0-9a-f]{32}")]
    span_id: Annotated[str, re.compile("[0-9a-f]{16}")]


class Redaction(Record):
    """What a redacted copy was made from, and what it withholds."""

    run: str
    head: str
    asked: list[str]
    withheld: Mapping[str, int]
    # The original's, which `store.proof` checks.
    signature: object = None


class SavedFinding(Record):
    """The failure that `explore` found, and the options that it ran with."""

    kind: str = ""
    error: str
    # Each is the option taken and the one passed over, as task, what and number.
    departures: list[tuple[tuple[str, str, int], tuple[str, str, int]]]
    # For each of those, the number of the first event after it.
    departed_at: Sequence[int] = ()
    faults: bool
    preempt: bool
    preempt_in: Sequence[str] = ()
    ignore: Sequence[str] = ()
    same_outcome: bool
    strict: bool = False
    check: str | None
    fakes: str | None


# Events


@attrs.frozen(init=False)
class _StoredEvent:
    """The attrs class behind every event, which makes them all frozen and comparable."""

    seq: int
    kind: str
    task: str
    time: float
    # The stored fields, unknown ones too: what JSON holds, and `Encoded` values at the top level.
    data: Mapping[str, Any]


_set_seq, _set_kind, _set_task, _set_time, _set_data = (
    vars(_StoredEvent)[field.name].__set__ for field in attrs.fields(_StoredEvent)
)


class Event(_StoredEvent):
    """One entry of a log. `Event(...)` and `attrs.evolve` give an instance of the subclass for its kind."""

    # The call that it answers, or within which it happened.
    call: int | None = None
    # Whether it happened inside another call's body, so that no task of the agent's waited for it.
    inner: bool = False
    # Whether an earlier run did it, to fill a cache that this one hit.
    cached: bool = False
    fingerprints: Mapping[str, str] = _EMPTY
    withheld: Sequence[str] = ()
    # These four tell of a secret that was cut across events.
    short: bool = False
    split: str | bool = False
    emptied: bool = False
    slices: Encoded | None = None

    def __new__(cls, seq: int, kind: str, task: str, time: float, data: Mapping[str, Any]) -> "Event":
        self = object.__new__(_PLAIN_KINDS.get(kind) or _class_of(kind, data))
        if type(data) is not dict:
            data = dict(data)
        _set_seq(self, seq)
        _set_kind(self, kind)
        _set_task(self, task)
        _set_time(self, time)
        _set_data(self, data)
        _set_fields(self, data)
        return self

    if TYPE_CHECKING:

        def __init__(self, seq: int, kind: str, task: str, time: float, data: Mapping[str, Any]) -> None: ...

    def __reduce__(self) -> tuple[Any, ...]:
        return Event, (self.seq, self.kind, self.task, self.time, self.data)

    @property
    def is_admission(self) -> bool:
        """Whether the scheduler let it in from the world, for a task that was waiting."""
        return False


_set_fields = vars(Event)["__dict__"].__set__


class OutcomeEvent(Event):
    """An event that may carry a value or an error: a chunk, a result, a wake, a read or the end."""

    value: Encoded | None = None
    error: Encoded | None = None
    traceback: _Traceback | None = None
    # What a call changed in a framework's context.
    changes: Encoded | None = None
    # The context variables that a tool set.
    context: Encoded | None = None


class TimedEvent(Event):
    """An event that says how busy the agent was at the time: an answer, a timer, a wake or the end."""

    spins: int | None = None
    spun: int | None = None
    step: int | None = None
    late: float = 0
    # Whether the caller got it without waiting.
    at_once: bool = False

    @property
    def is_admission(self) -> bool:
        return not (self.at_once or self.inner or self.kind == "end")


class StartEvent(Event):
    """The first event: how the agent was started, and in what surroundings."""

    rules: Essential[int]
    entry: Essential[AgentEntry] = _nested("entry", AgentEntry)
    args: Essential[Encoded]
    sources: Essential[_Sources]
    folder: str
    seed: str
    python: str
    timezone: str
    locale: str
    tags: Mapping[str, str]
    packages: Mapping[str, str]
    environment: Annotated[Encoded, Holding(dict[str, str])]
    epoch: float
    hash_seed: str | None
    hash_probe: int
    git: object = None
    processors: object = None
    # Versions of rules: see `engine.events.rules`.
    capture_rules: int = 1
    value_rules: int = 0
    effects: int = 0
    # Present if `inputs` marks were written.
    inputs: int | None = None
    loaded: Sequence[str] = ()
    own_packages: Sequence[str] = ()
    open: Sequence[str] = ()
    tools: Sequence[str] = ()
    ambient: Sequence[str] = ()
    # The runs that a replay re-drives first: the id, the seed and the head of each.
    startups: Sequence[tuple[str, str, str]] = ()
    parent: Parent | None = _nested("parent", Parent)
    trace: Trace | None = _nested("trace", Trace)
    redacted: Redaction | None = _nested("redacted", Redaction)
    finding: SavedFinding | None = _nested("finding", SavedFinding)


class SpawnEvent(Event):
    """A task began."""


class ExitEvent(Event):
    """A task ended."""

    # The name of the exception's class.
    error: str | None = None


# The channel that every call feeds.
EVERY_CALL = "*"


class CallEvent(Event):
    """The agent asked the world for something."""

    type: Essential[str]
    name: Essential[str]
    ordinal: Essential[int]
    effect: Essential[Literal["read", "write"]]
    args: Essential[Encoded]
    site: str
    parent: int | None = None
    details: Encoded | None = None
    safe: bool = False
    # The connection or the like that it uses. Its answer may depend on each earlier write there.
    channel: str | None = None
    # A channel that it writes to, but on which its own answer does not depend.
    feeds: str | None = None
    # A rerun or a fork logs these two, and a call that is `cached` has the first.
    label: str = "live"
    sent: Encoded | None = None
    cuts: list[int] | None = None


class AnswerEvent(OutcomeEvent, TimedEvent):
    """An answer to a call: a chunk or the result."""

    call: Essential[int]


class ChunkEvent(AnswerEvent):
    """One piece of a streamed answer."""

    value: Essential[Encoded]
    cuts: list[int] | None = None


class ResultEvent(AnswerEvent):
    """A call ended."""

    status: Essential[str]


class TimerEvent(TimedEvent):
    """A sleep or a timeout came due."""

    deadline: Essential[float]


class WakeEvent(OutcomeEvent, TimedEvent):
    """Something outside woke the agent: a signal, the client's leaving, or else a leak."""

    signal: int | None = None
    cancel: bool = False


class ReadEvent(OutcomeEvent):
    """The agent read something that takes no time, such as a clock, a variable or a file."""

    source: Essential[str]
    # The function, and the checksum of the line.
    site: tuple[str, int]
    setting: bool = False
    # The library's module whose import made it. `site` then has a count in the checksum's place.
    module: str | None = None


class EndEvent(OutcomeEvent, TimedEvent):
    """The last event: how the agent ended."""

    outcome: Essential[str]
    # Whether redrive stopped it.
    stopped: bool = False
    patched: Mapping[str, str] = _EMPTY


class ChoiceEvent(Event):
    """A decision about which task runs."""

    index: Essential[int]


class PickChoice(ChoiceEvent):
    """A task other than the first runnable one was run."""

    pick: int


class SwitchChoice(ChoiceEvent):
    """A thread was made to let others run."""

    switch: Literal["lock", "bytecode"]
    site: tuple[str, int]
    ordinal: int
    line: str = ""


class OverstayChoice(ChoiceEvent):
    """A thread held the baton too long, and lost it."""

    overstay: tuple[int, int, str, int]
    line: str
    places: Sequence[tuple[str, int, int]] = ()
    in_body: bool = False


class ReturnChoice(ChoiceEvent):
    """A thread that had overstayed came back for the baton."""

    back: float
    door: str | None = None
    places: Sequence[tuple[str, int, int]] = ()


# Marks


class MarkType:
    """The values of a mark's `type`."""

    OUTPUT: Final = "output"
    YIELD: Final = "yield"
    REVISION: Final = "revision"
    ENTER: Final = "enter"
    LEAVE: Final = "leave"
    TAG: Final = "tag"
    RESUME: Final = "resume"
    SOURCE: Final = "source"
    FILE: Final = "file"
    INPUTS: Final = "inputs"
    AMENDED: Final = "amended"
    # The rest are those of a `TextMark`.
    LEAK: Final = "leak"
    INEXACT: Final = "inexact"
    MEMORY: Final = "memory"
    UNCHECKED: Final = "unchecked"
    UNLOGGED: Final = "unlogged"
    NOTE: Final = "note"
    DEADLOCK: Final = "deadlock"
    HOUSEKEEPING: Final = "housekeeping"
    # Those that make a run not fully replayable, and with them the others that the user is told of.
    TROUBLE: Final = (LEAK, INEXACT, MEMORY, UNCHECKED)
    NOTES: Final = (*TROUBLE, UNLOGGED, NOTE)


class Mark(Event):
    """Something worth knowing that is no input of the agent's."""

    type: Essential[str]


class OutputMark(Mark):
    """The agent or a tool printed something."""

    stream: str
    value: Annotated[Encoded, Holding(str)]
    redirected: bool = False
    unbuffered: bool = False
    # With `call`: how often the agent had printed since its last admission.
    after: int = 0


class YieldMark(Mark):
    """An agent that is a generator yielded a value."""

    value: Encoded


class RevisionMark(Mark):
    """A later version of an event, whose value could not all be logged at the time."""

    of: int
    value: Encoded | None = None
    args: Encoded | None = None
    cuts: list[int] | None = None
    # The call whose compressed response this holds.
    encodes: int | None = None


class StepMark(Mark):
    """The start or the end of a step."""

    name: str
    # On leaving: the number of the step's `EnterMark`.
    step: int | None = None


class EnterMark(StepMark):
    """A step began."""

    # For a declared write that runs open: its plain arguments.
    args: Encoded | None = None


class LeaveMark(StepMark):
    """A step ended."""


class TagMark(Mark):
    """The run was given tags."""

    tags: Mapping[str, str]
    # Whether other values for the same keys win.
    default: bool = False


class ResumeMark(Mark):
    """The run was resumed here."""

    epoch: float
    # By call in doubt: "value" or "retry".
    resolved: Mapping[str, str] = _EMPTY


class SourceMark(Mark):
    """Modules of the project were imported after the start."""

    sources: _Sources
    # Present if another run of the process imported them: the variables that they may have read.
    environment: Annotated[Encoded, Holding(dict[str, str])] | None = None


class FileMark(Mark):
    """A decision about how much of an open file to log."""

    name: str
    nth: int
    what: str
    numbers: list[int]


class InputsMark(Mark):
    """Digests of the files that the process of `call` may read, or else that the run left changed."""

    files: Encoded


class AmendedMark(Mark):
    """A secret was taken out of earlier events."""

    events: list[int]
    gap: bool = False
    original: str | None = None
    placeholders: Sequence[str] = ()


class TextMark(Mark):
    """A remark about the run, such as a leak or a deadlock."""

    text: str
    # In a leak: the library whose version is not supported.
    misfit: str | None = None


KINDS: Mapping[str, type[Event]] = {
    "start": StartEvent,
    "spawn": SpawnEvent,
    "exit": ExitEvent,
    "call": CallEvent,
    "chunk": ChunkEvent,
    "result": ResultEvent,
    "timer": TimerEvent,
    "wake": WakeEvent,
    "read": ReadEvent,
    "choice": ChoiceEvent,
    "mark": Mark,
    "end": EndEvent,
}
_PLAIN_KINDS = {kind: cls for kind, cls in KINDS.items() if cls not in (ChoiceEvent, Mark)}
_ENTRIES = {"script": ScriptEntry, "module": ModuleEntry, "function": FunctionEntry}
# By the field that tells them apart.
_CHOICES = {"overstay": OverstayChoice, "pick": PickChoice, "back": ReturnChoice}
_MARKS: Mapping[str, type[Mark]] = {
    MarkType.OUTPUT: OutputMark,
    MarkType.YIELD: YieldMark,
    MarkType.REVISION: RevisionMark,
    MarkType.ENTER: EnterMark,
    MarkType.LEAVE: LeaveMark,
    MarkType.TAG: TagMark,
    MarkType.RESUME: ResumeMark,
    MarkType.SOURCE: SourceMark,
    MarkType.FILE: FileMark,
    MarkType.INPUTS: InputsMark,
    MarkType.AMENDED: AmendedMark,
    **dict.fromkeys((*MarkType.NOTES, MarkType.DEADLOCK, MarkType.HOUSEKEEPING), TextMark),
}


def _class_of(kind: str, data: Mapping[str, Any]) -> type[Event]:
    """A kind or a type of mark from a later version gets the base class."""
    if kind == "mark":
        return _MARKS.get(data.get("type", ""), Mark)
    if kind != "choice":
        return Event
    for field, cls in _CHOICES.items():
        if field in data:
            return cls
    return SwitchChoice


def declared(cls: type[Event | Record]) -> dict[str, tuple[Any, bool]]:
    """The stored fields of a class, each with its annotation and whether it may be absent."""
    fields = {}
    for base in reversed(cls.__mro__):
        if issubclass(base, Event | Record):
            for name, annotation in base.__annotations__.items():
                if isinstance(vars(base).get(name), Nested):
                    fields[name] = annotation, type(None) in get_args(annotation)
                else:
                    fields[name] = annotation, name in vars(base)
    return fields


def _essentials(cls: type[Event]) -> dict[str, type]:
    found = {}
    for base in reversed(cls.__mro__[:-1]):
        for name, annotation in base.__annotations__.items():
            if type(annotation) is type(Essential) and ESSENTIAL in annotation.__metadata__:
                bare = annotation.__origin__
                found[name] = str if get_origin(bare) is Literal else dict if bare is AgentEntry else bare
    return found


# By kind: the `Essential` fields, and the class of each as it is stored.
REQUIRED: Mapping[str, Mapping[str, type]] = {kind: _essentials(cls) for kind, cls in KINDS.items()}
