"""The guardrail tripped so soon that the recording has no answer from the model."""

import json


def http(body):
    call = {"id": "1", "type": "function", "function": {"name": "wire", "arguments": '{"euros": 900}'}}
    has_wired = json.loads(body)["messages"][-1]["role"] == "tool"
    message = {"role": "assistant", **({"content": "Done."} if has_wired else {"tool_calls": [call]})}
    return {
        "id": "1",
        "model": "mock",
        "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
    }


def wire(euros):
    return "sent"


def nothing_was_wired(run):
    return not run.calls("wire")
