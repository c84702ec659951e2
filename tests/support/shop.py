"""A support agent whose world is a ledger file, and a model that decides by rule and words at random."""

import json
import random
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-canary-shop-5d0c7e31b9a84f6e"
AGENT = """
import json, os, sys, time, urllib.request
import redrive

PROMPT = "Look the order up, then refund 100 percent."


def ledger(line):
    with open("ledger", "a") as file:
        file.write(line + "\\n")


@redrive.tool(effect="read")
def price(order):
    ledger(f"price {order}")
    return 500


@redrive.tool(effect="read")
def status(order):
    ledger(f"status {order}")
    return "open"


@redrive.tool
def refund(order, cents, note=""):
    ledger(f"refund {order} {cents}")
    print("refunded", cents)
    return "receipt"


def ask(messages):
    body = json.dumps({"model": "mini", "messages": messages, "temperature": 1}).encode()
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]


def agent(order):
    system = f"It is {time.time()}.\\n{PROMPT}"
    messages = [{"role": "system", "content": system}, {"role": "user", "content": order}]
    while calls := (reply := ask(messages)).get("tool_calls"):
        messages.append(reply)
        for call in calls:
            result = globals()[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "name": call["function"]["name"], "content": json.dumps(result)})
    return reply["content"]


if __name__ == "__main__":
    print(agent(sys.argv[1]))
"""


class Model(ThreadingHTTPServer):
    """`moody` skips the refund every other time, and `down` is a status to answer with."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests, self.keys, self.down, self.snapshot, self.moods = [], set(), None, "2026-01", 0
        self.env = {"OPENAI_BASE_URL": f"http://127.0.0.1:{self.server_port}/v1", "OPENAI_API_KEY": KEY}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()

    def decide(self, request):
        system, user, *rest = request["messages"]
        order, results = user["content"], {each.get("name"): each["content"] for each in rest}
        if "price" not in results:
            reads = ["price"] if "tools" in request else random.sample(["price", "status"], 2)
            return [(name, {"order": order}) for name in reads]
        if "refund" in results or "never" in system["content"]:
            return []
        self.moods += request["model"] == "moody"
        if request["model"] == "stingy" or (request["model"] == "moody" and self.moods % 2):
            return []
        share = int(re.search(r"(\d+) percent", system["content"])[1])
        return [("refund", {"order": order, "cents": int(results["price"]) * share // 100})]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model, request = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        model.requests.append(request)
        if model.down:
            return self.send({"error": {"message": "Slow down."}}, model.down)
        calls = [
            {
                "id": f"call_{random.random()}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(args)},
            }
            for name, args in model.decide(request)
        ]
        message = {"role": "assistant", "content": f"Sorry about that, says agent {random.random()}."}
        choice = {"index": 0, "message": message | ({"tool_calls": calls} if calls else {})}
        usage = {"prompt_tokens": 10 * len(request["messages"]), "completion_tokens": 5}
        self.send({"model": f"{request['model']}-{model.snapshot}", "choices": [choice], "usage": usage})

    def do_GET(self):
        assert self.path == "/v1/models"
        self.send({"data": [{"id": "mini"}, {"id": f"mini-{self.server.snapshot}"}]})

    def send(self, value, status=200):
        self.server.keys.add(self.headers["authorization"])
        self.send_response(status)
        self.send_header("content-length", str(len(body := json.dumps(value).encode())))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass
