"""Sends a prompt that an explored schedule came to, and that no recording has, to its provider."""

import http.client
import urllib.request

from redrive.adapters import providers
from redrive.engine.explore.live_models import Question, Reply
from redrive.engine.secrets.scrubber import Secrets
from redrive.store import codec
from redrive.store.errors import RedriveError

_SECONDS = 600
# A reply that does not say what it cost is taken to have a token for so many bytes.
_BYTES_A_TOKEN = 4
_OF_THE_CONNECTION = ("host", "accept-encoding", "connection", "content-length", "transfer-encoding")


def ask(secrets: Secrets, question: Question) -> tuple[Reply, int]:
    """Gives the reply and its tokens. A failure is an error, since it says nothing about the agent."""
    if placeholder := secrets.unknown_in(question.details):
        name = placeholder.removeprefix("__secret_").removesuffix("__")
        raise RedriveError(f"The model cannot be asked without {placeholder}. If that is {name}, set it.")
    args, details = (codec.decode(secrets.refill(each)) for each in (question.args, question.details))
    headers = {name: each for name, each in details["headers"] if name.lower() not in _OF_THE_CONNECTION}
    request = urllib.request.Request(args["url"], args["body"], headers, method=args["method"])
    try:
        with urllib.request.build_opener(_NoRedirects).open(request, timeout=_SECONDS) as response:
            reply = Reply(response.status, response.read(), response.headers["content-type"])
    except (OSError, http.client.HTTPException) as error:
        raise RedriveError(f"The live model did not answer {question.name}: {error}.") from None
    model = providers.describe(args["method"], args["url"], args["body"], reply.status, reply.body) or {}
    tokens = (model.get("input_tokens") or 0) + (model.get("output_tokens") or 0)
    return reply, tokens or len(args["body"] + reply.body) // _BYTES_A_TOKEN + 1


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would take the key along to another host."""

    def redirect_request(self, *args: object, **kwargs: object) -> None:
        return None
