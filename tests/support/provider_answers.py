"""Random model answers. Each format gives one answer twice: as a whole body, and as server-sent events."""

import base64
import json
import struct

WORDS = ("amber", "brook", "café", "dune", "ember", "fjord", "grove", "heron", "iris", "naïve", "東京")


def token(rng, prefix, size=8):
    return f"{prefix}_{rng.randbytes(size).hex()}"


def words(rng):
    """Pieces of a sentence. The last is a random token, so that no two sentences are equal."""
    return [f"{word} " for word in rng.choices(WORDS, k=rng.randint(3, 7))] + [rng.randbytes(4).hex()]


def example(schema, rng, root=None):
    """A random value that fits a JSON schema."""
    root = root or schema
    if "$ref" in schema:
        return example(root["$defs"][schema["$ref"].rpartition("/")[2]], rng, root)
    if "const" in schema or "enum" in schema:
        return rng.choice(schema.get("enum") or [schema["const"]])
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return example(rng.choice(options), rng, root)
    kind = schema.get("type", "object" if "properties" in schema else "string")
    match rng.choice(kind) if isinstance(kind, list) else kind:
        case "object":
            return {name: example(part, rng, root) for name, part in schema.get("properties", {}).items()}
        case "array":
            return [example(schema.get("items", {}), rng, root) for _ in range(schema.get("minItems", 1))]
        case "integer" | "number":
            low = int(schema.get("minimum", min(1, schema.get("maximum", 1))))
            return rng.randint(low, int(schema.get("maximum", low + 999)))
        case "boolean":
            return rng.random() < 0.5
        case "null":
            return None
    return token(rng, rng.choice(WORDS), 2)


def _turn(request, rng, answered):
    """The pieces of text, the tool calls as (id, name, arguments as text), and the two token counts."""
    calls = []
    for tool in [] if answered else request.get("tools") or []:
        tool = tool.get("function", tool)
        schema = tool.get("parameters") or tool.get("input_schema") or {"type": "object"}
        calls.append((token(rng, "call"), tool["name"], json.dumps(example(schema, rng))))
    pieces = [] if calls else words(rng)
    shape = (request.get("response_format") or {}).get("json_schema") or request.get("text", {}).get("format")
    if pieces and shape and "schema" in shape:
        pieces = list(_halves(json.dumps(example(shape["schema"], rng))))
    return pieces, calls, len(json.dumps(request)) // 4, len(pieces) + 5 * len(calls)


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _snapshot(request):
    return f"{request['model']}-2026-01-01"


def _event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data, ensure_ascii=False)}\n\n".encode()


def chat(request, rng):
    answered = any(message["role"] == "tool" for message in request["messages"])
    pieces, calls, read, written = _turn(request, rng, answered)
    head = {"id": token(rng, "chatcmpl"), "created": rng.randrange(2**31), "model": _snapshot(request)}
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    end = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    message = {"role": "assistant", "content": "".join(pieces) or None}
    deltas = [{"role": "assistant"}, *({"content": piece} for piece in pieces)]
    for index, (id, name, arguments) in enumerate(calls):
        call = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        message.setdefault("tool_calls", []).append(call)
        parts = [{**call, "function": {"name": name, "arguments": ""}}]
        parts += [{"function": {"arguments": half}} for half in _halves(arguments)]
        deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    # Usage rides on the last choice unless it is asked for apart, so that `choices[0]` is safe by default.
    chunks.append({"choices": [{**end, "delta": {}}]})
    if (request.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": []})
    chunks[-1]["usage"] = usage
    events = [_event({**head, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
    whole = {**head, "object": "chat.completion", "choices": [{**end, "message": message}], "usage": usage}
    return whole, [*events, b"data: [DONE]\n\n"]


def messages(request, rng):
    lists = [entry["content"] for entry in request["messages"] if isinstance(entry["content"], list)]
    answered = any(block["type"] == "tool_result" for blocks in lists for block in blocks)
    pieces, calls, read, written = _turn(request, rng, answered)
    blocks = []  # Each whole, as it starts, and its deltas.
    if pieces:
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces]
        blocks.append(({"type": "text", "text": "".join(pieces)}, {"type": "text", "text": ""}, deltas))
    for id, name, arguments in calls:
        start = {"type": "tool_use", "id": id, "name": name, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(arguments)]
        blocks.append(({**start, "input": json.loads(arguments)}, start, deltas))
    head = {"id": token(rng, "msg"), "type": "message", "role": "assistant", "model": _snapshot(request)}
    end = {"stop_reason": "tool_use" if calls else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": read, "output_tokens": written}
    opening = {**head, **dict.fromkeys(end), "content": [], "usage": {**usage, "output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}]
    for index, (_, start, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": end, "usage": {"output_tokens": written}})
    events.append({"type": "message_stop"})
    whole = {**head, **end, "content": [block for block, _, _ in blocks], "usage": usage}
    return whole, [_event(event) for event in events]


def _text_item(pieces, rng):
    """An item of a response: whole, as it starts, and the events in between."""
    part = {"type": "output_text", "text": "".join(pieces), "annotations": []}
    item = {"id": token(rng, "msg"), "type": "message", "role": "assistant", "status": "completed"}
    steps = [
        ("content_part.added", {"part": {**part, "text": ""}}),
        *(("output_text.delta", {"delta": piece, "logprobs": []}) for piece in pieces),
        ("output_text.done", {"text": part["text"], "logprobs": []}),
        ("content_part.done", {"part": part}),
    ]
    steps = [(kind, {"content_index": 0, **fields}) for kind, fields in steps]
    return {**item, "content": [part]}, {**item, "status": "in_progress", "content": []}, steps


def _call_item(id, name, arguments, rng):
    item = {"id": token(rng, "fc"), "type": "function_call", "call_id": id, "name": name}
    steps = [("function_call_arguments.delta", {"delta": half}) for half in _halves(arguments)]
    steps.append(("function_call_arguments.done", {"arguments": arguments, "name": name}))
    return {**item, "arguments": arguments, "status": "completed"}, {**item, "arguments": ""}, steps


def responses(request, rng):
    given = request["input"] if isinstance(request.get("input"), list) else []
    answered = any(entry.get("type") == "function_call_output" for entry in given)
    functions = [tool for tool in request.get("tools") or [] if tool["type"] == "function"]
    pieces, calls, read, written = _turn({**request, "tools": functions}, rng, answered)
    items = [_call_item(*call, rng) for call in calls] or [_text_item(pieces, rng)]
    head = {"id": token(rng, "resp"), "object": "response", "created_at": rng.randrange(2**31)}
    head |= {"model": _snapshot(request), "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    whole = {**head, "status": "completed", "output": [item for item, _, _ in items], "usage": usage}
    steps = [("created", {"response": {**head, "status": "in_progress", "output": []}})]
    for index, (item, start, between) in enumerate(items):
        steps.append(("output_item.added", {"output_index": index, "item": start}))
        steps += [(kind, {"item_id": item["id"], "output_index": index, **more}) for kind, more in between]
        steps.append(("output_item.done", {"output_index": index, "item": item}))
    steps.append(("completed", {"response": whole}))
    return whole, [
        _event({"type": f"response.{kind}", "sequence_number": number, **fields})
        for number, (kind, fields) in enumerate(steps)
    ]


def embeddings(request, rng):
    data = []
    for index in range(len(request["input"]) if isinstance(request["input"], list) else 1):
        vector = [rng.uniform(-1, 1) for _ in range(request.get("dimensions") or 8)]
        if request.get("encoding_format") == "base64":
            vector = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
        data.append({"object": "embedding", "index": index, "embedding": vector})
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), len(json.dumps(request)) // 4)
    return {"object": "list", "model": _snapshot(request), "data": data, "usage": usage}, None


MODELS = {
    "/v1/chat/completions": chat,
    "/v1/messages": messages,
    "/v1/responses": responses,
    "/v1/embeddings": embeddings,
}
