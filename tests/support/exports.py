"""Runs the commands that only read a run, in this process, and gets at all that an export holds."""

import json
from types import SimpleNamespace

from click.testing import CliRunner

from redrive.cli.commands import redrive as commands
from redrive.store.errors import RedriveError
from redrive.store.events import Encoded
from redrive.store.runs import Store


def redrive(*args, expect=0, env=None):
    """`text` is what it printed, or its one-line refusal."""
    result = CliRunner().invoke(commands, list(map(str, args)), env=env)
    code, text = result.exit_code, result.output
    if isinstance(result.exception, RedriveError):
        code, text = 2, str(result.exception)
    elif not isinstance(result.exception, SystemExit | None):
        raise result.exception
    assert expect in (None, code), f"exit {code}: {text}"
    return SimpleNamespace(code=code, text=text)


def verify(*args, expect=0):
    return json.loads(redrive("verify", *args, "--json", expect=expect).text)


def decoded(bundle):
    """The file, each event unpacked and as `show` has it, and the values end to end, as one text."""
    with Store(".").open(bundle) as log:
        fields = [value for event in log.events() for value in (event.task, *event.data.values())]
    shown = [json.loads(line) for line in redrive("show", bundle, "--json").text.splitlines()]
    printed = "".join(event["value"] for event in shown if event.get("type") == "output")
    raw = bundle.read_bytes() + b"".join(each for each in fields if isinstance(each, Encoded))
    return raw.decode(errors="replace") + repr(fields) + json.dumps(shown, ensure_ascii=False) + printed


def spans_in(file):
    """With their attributes as a plain dict."""
    [resource] = json.loads(file.read_text(encoding="utf-8"))["resourceSpans"]
    [scope] = resource["scopeSpans"]
    return [span | {"attributes": _plain(span["attributes"])} for span in scope["spans"]]


def _plain(attributes):
    return {each["key"]: _value(each["value"]) for each in attributes}


def _value(value):
    [(kind, inner)] = value.items()
    if kind == "arrayValue":
        return list(map(_value, inner["values"]))
    return int(inner) if kind == "intValue" else inner
