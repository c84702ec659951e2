"""Tells when a call that looks like a read may change something, and so must never be sent twice.

The rules for requests to models are here and not with the adapters, since they are also applied to old logs,
which call every such request a read.
"""

import contextlib
import functools
import json
import re
import urllib.parse
from typing import Any

from redrive.store import codec
from redrive.store.events import CallEvent

Object = dict[str, Any]

# A request by any other method of HTTP is a write.
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")

# By a call's type, the names of the reads that only look like reads: a GET may send a message, and a SELECT
# may call a function that writes. Other reads have the user's word, or a library's.
_GUESSED = {
    "http": re.compile(".*", re.DOTALL),
    "transfer": re.compile("sending .*", re.DOTALL),
    "query": re.compile(r"\w+ (select|show|values|table|with)|(sqlite|sql) fetch"),
    "mcp": re.compile(r"mcp (?!connect|listen).*"),
    "process": re.compile(r".* communicate"),
}

# Fields that name something kept by the provider or a gateway, which the request adds to or sets to work.
_KEPT = re.compile(
    r"(conversation|thread|session|chat|context|agent|assistant)(_id|Id)|conversation|agent(_reference)?"
)
_KEPT_IN_PATH = re.compile(r"/(conversation|thread|session|chat|agent|assistant|application)s/[^/]+/")
# Tools that the agent runs itself, or that only look something up. Any other type may do anything.
_HARMLESS = re.compile(
    r"(function|builtin_function|custom|namespace|computer|computer_use|computer_toolset|browser_toolset|bash"
    r"|local_shell|apply_patch|text_editor|memory|wait|clock|advisor|programmatic_tool_calling|image_generation"
    r"|(web|file|tool|x|browser|live|google)_search|tool_search_tool_(bm25|regex)|web_fetch|url_context"
    r"|video_read|document_library|retrieval)(_preview)?[_\d]*"
)
# These run in a container, which is a new one unless the request leads to another.
_CONTAINED = re.compile(r"(code_interpreter|code_execution|shell)[_\d]*")
_REMOTE = ("mcp", "mcp_toolset", "connector")


def is_guessed(type: str, name: str) -> bool:
    """Whether it is only redrive's guess that a call of this type and name is a read."""
    return type in _GUESSED and bool(_GUESSED[type].fullmatch(name))


def effect_of_model(name: str, args: Any) -> str | None:
    """What a model call over HTTP does besides asking, in words."""
    match args:
        case {"url": str(url), "body": bytes(body)} if " /" in name:
            return effect_at_provider(url, body)
    return None


def may_have_acted(call: CallEvent) -> bool:
    """Whether a logged read may have changed something."""
    if call.type == "model":
        with contextlib.suppress(codec.Undecodable, ValueError):
            return effect_of_model(call.name, codec.decode(call.args)) is not None
    return not call.safe and is_guessed(call.type, call.name)


def starts_process(type: str, name: str) -> bool:
    """Whether a call starts a process. Those that deal with one later have more words in their names."""
    return (type == "process" and len(name.split()) <= 2) or (type, name) == ("mcp", "mcp connection")


@functools.lru_cache(1)
def request_in(body: bytes) -> Object:
    """The JSON object in a body, or an empty one. Cached, since a long prompt is asked about three times."""
    try:
        return _object(json.loads(body.decode("utf-8-sig", "replace"), strict=False))
    except (ValueError, RecursionError):
        return {}


def runs_remote_tools(body: bytes) -> bool:
    """Whether it hands the provider an MCP server, a connector or a container with a network.

    Only such a model call has its headers compared, so a wider rule would make old runs diverge.
    """
    request = request_in(body)
    # In the Responses API an input item can approve a call that is waiting.
    approvals = (
        each for each in _objects(request.get("input")) if each.get("type") == "mcp_approval_response"
    )
    return (
        _names_servers(request)
        or any(each.get("approve") for each in approvals)
        or any(map(_is_remote, _tools(request)))
    )


def effect_at_provider(url: str, body: bytes) -> str | None:
    """What the request does besides asking, in words.

    Storing a new response is not counted, nor going on from one, which leaves that one as it is.
    """
    request = request_in(body)
    if runs_remote_tools(body):
        return "lets the provider run tools that reach the world"
    if kept := _KEPT_IN_PATH.search(urllib.parse.urlsplit(url).path):
        return f"goes to a stored {kept[1]}"
    if field := next((name for name, value in request.items() if value and _KEPT.fullmatch(name)), None):
        return f"may change the stored {field.removesuffix('_id')} that it names"
    if _object(request.get("thread")).get("type", "create") != "create":
        return "adds to a stored thread"
    if _object(request.get("prompt")).get("id") and "tools" not in request:
        return "uses a stored prompt, whose tools may do anything"
    if _is_named(request.get("container")) or any(
        _reuses_container(request, each) for each in _tools(request)
    ):
        return "works in a container that is already there"
    types = (str(tool.get("type") or "custom") for tool in _tools(request))
    unknown = next(
        (each for each in types if not (_HARMLESS.fullmatch(each) or _CONTAINED.fullmatch(each))), None
    )
    return unknown and f"lets the provider run a tool of type {unknown}"


def _is_named(container: Any) -> bool:
    named = container.get("id") or container.get("container_id") if isinstance(container, dict) else container
    return bool(named)


def _reuses_container(request: Object, tool: Object) -> bool:
    place = tool.get("container") or tool.get("environment")
    if not _CONTAINED.fullmatch(str(tool.get("type"))) or _object(place).get("type") == "local":
        return False
    # OpenAI's automatic container is the one that an earlier turn used, if there was such a turn.
    has_earlier_turn = request.get("previous_response_id") or any(
        each.get("type") in ("code_interpreter_call", "shell_call", "item_reference")
        for each in _objects(request.get("input"))
    )
    return _is_named(place) or bool(place and has_earlier_turn)


def _tools(request: Object) -> list[Object]:
    """In the Responses API an input item can bring in more."""
    holders = (request, *_objects(request.get("input")))
    return [tool for holder in holders for tool in _objects(holder.get("tools"))]


def _names_servers(holder: Object) -> bool:
    return bool(holder.get("mcp_servers") or holder.get("mcpServers"))


def _is_remote(tool: Object) -> bool:
    container = _object(tool.get("container") or tool.get("environment"))
    online = _object(container.get("network_policy")).get("type", "disabled") != "disabled"
    return tool.get("type") in _REMOTE or _names_servers(tool) or online


def _object(value: Any) -> Object:
    return value if isinstance(value, dict) else {}


def _objects(value: Any) -> list[Object]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]
