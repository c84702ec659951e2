"""The outcome level: the same writes, in any order, and the same structured result."""

from collections.abc import Mapping, Sequence
from typing import Any

from redrive._compare.acts import Act, act_of, unordered_difference
from redrive._compare.difference import Difference, Side, changed, text
from redrive._compare.secrets import fingerprints_of
from redrive._json import parsed
from redrive.engine import revisions
from redrive.engine.divergence import error_summary
from redrive.engine.model_effects import runs_remote_tools
from redrive.engine.reexecute.arguments import without
from redrive.store import codec
from redrive.store.log import Log

# Text of more words than this is prose.
_MOST_WORDS = 3


def first_difference(a: Log, b: Log, ignore: Sequence[str]) -> Difference | None:
    writes = (
        [act._replace(fingerprints=known) for act in _writes(log, ignore)]
        for log, known in zip((a, b), fingerprints_of(a, b), strict=True)
    )
    if difference := unordered_difference("The writes differ:", *writes):
        return difference
    one, other = (without(_result(log), ignore, ()) for log in (a, b))
    if text(one) == text(other):
        return None
    sides = (Side(log.last.seq, "", [_ending(log, result)]) for log, result in ((a, one), (b, other)))
    return Difference("The results differ:", next(sides), next(sides), changed(one, other))


def _is_outcome(call: Mapping[str, Any]) -> bool:
    """What a provider keeps of a conversation is prose, which a model words anew each time."""
    if call["effect"] == "write" and call["type"] == "model":
        match codec.decode(call["args"]):
            case {"body": bytes(body)}:
                return runs_remote_tools(body)
    return bool(call["effect"] == "write")


def _writes(log: Log, ignore: Sequence[str]) -> list[Act]:
    acts, files = [], dict[str, Act]()
    calls = (event for event in log.events() if event.kind == "call" and _is_outcome(event.data))
    for call in calls:
        act = act_of(call, ignore)
        if act and call.data["type"] == "file" and "data" in act.args:
            # Where a buffer was flushed is no outcome.
            files.setdefault(act.name, act._replace(args={"data": ""})).args["data"] += str(act.args["data"])
        elif act and not (call.data["type"] == "file" and act.name.startswith("write ")):
            acts.append(act)
    return [*acts, *files.values()]


def _result(log: Log) -> dict[str, Any]:
    end: Any = log.last.data if log.last.kind == "end" else {"outcome": "incomplete"}
    if end["outcome"] != "ok":
        error = error_summary(end["error"]).partition(":")[0] if "error" in end else None
        return {"outcome": end["outcome"], "error": error}
    value: Any = codec.to_json(end["value"]) if "value" in end else None
    if log.start.data["entry"]["kind"] != "function":
        value = _printed_json(log)
    is_prose = isinstance(value, str) and len(value.split()) > _MOST_WORDS
    return {"outcome": "ok", "result": parsed(value) if is_prose else value}


def _printed_json(log: Log) -> Any:
    """A script's structured result is its whole output, or else its last line, if that is JSON."""
    events = revisions.completed(log.events())
    marks = (each.data for each in events if each.kind == "mark" and each.data["type"] == "output")
    own = (codec.decode(data["value"]) for data in marks if data["stream"] == "stdout" and "call" not in data)
    printed = "".join(own).strip()
    whole = parsed(printed)
    return parsed(printed.rpartition("\n")[2]) if whole is None else whole


def _ending(log: Log, result: dict[str, Any]) -> str:
    if "error" in log.last.data and log.last.data["outcome"] != "ok":
        return f"{log.last.data['outcome']}: {error_summary(log.last.data['error'])}"
    return text(result["result"]) if "result" in result else str(result.get("outcome"))
