"""The runs that the viewer's tests look at. As a script, it records them all."""

import contextlib
import json
import os
import socket
import threading
import time

import httpx
import trio

import redrive

MARKUP = """</script><script>document.title="ran"</script><img src=x onerror="document.title='ran'"><!--"""
TOOLS = [
    {
        "type": "function",
        "function": {"name": "find_order", "description": "Finds an order.", "parameters": {}},
    }
]


def ask(messages, **options):
    request = {"model": "small", "temperature": 0.25, "messages": messages, **options}
    return httpx.post(f"{os.environ['MOCK_URL']}/v1/chat/completions", json=request, verify=False)


@redrive.tool(effect="read")
def find_order() -> dict:
    return {"customer": "Ada Quill", "cents": 4200, "serial": 12345678901234567890}


@redrive.tool
def refund(cents: int) -> str:
    with open("ledger.txt", "a") as ledger:
        print(cents, file=ledger)
    return "receipt-1"


def support(ticket):
    messages = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": ticket}]
    reply = ask(messages, tools=TOOLS).json()["choices"][0]["message"]
    order = find_order()
    answer = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": json.dumps(order)}
    ask([*messages, reply, answer], tools=TOOLS, stream=True)
    if order["cents"] > 100:
        refund(order["cents"])
    print("Closed for", order["customer"])


@redrive.model("slow-1")
async def dictate(prompt: str):
    for word in ("one ", "two ", "three"):
        await trio.sleep(0.1)
        yield word


@redrive.tool(effect="read")
async def wait(seconds: float) -> float:
    await trio.sleep(seconds)
    return seconds


async def parallel():
    async def writer():
        return [word async for word in dictate("Count.")]

    async def waiter():
        await wait(0.25)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(writer)
        nursery.start_soon(waiter)


@redrive.model("quick-1")
def chat(messages: list) -> str:
    return "Hello."


@redrive.tool(name="checkpointer.put")
def save(fails: bool = False) -> None:
    if fails:
        raise OSError("disk full")


def crowd():
    openings = [[{"role": "user", "content": f"I am number {number}."}] for number in range(6)]
    for messages in openings:
        chat(messages)
        save()
    chat([*openings[0], {"role": "assistant", "content": "Hello."}, {"role": "user", "content": "Bye."}])
    print("Six came.")
    print("One left.")
    with contextlib.suppress(OSError):
        save(fails=True)


@redrive.tool(effect="read")
def fail(message: str) -> None:
    raise LookupError(message)


async def trouble():
    with contextlib.suppress(LookupError):
        fail("no such order")
    with trio.move_on_after(0.01):
        await wait(60)
    socket.SocketType().connect(("127.0.0.1", httpx.URL(os.environ["MOCK_URL"]).port))
    raise RuntimeError("gave up")


@redrive.tool
def pay(cents: int) -> None:
    os._exit(0)


def doubt():
    pay(500)


@redrive.tool(name=MARKUP)
def echo(value):
    return value


@redrive.step(name=MARKUP)
def hostile(text):
    redrive.tag("note", text)
    picture = {"type": "image_url", "image_url": {"url": f"{os.environ['MOCK_URL']}/picture"}}
    tool = {"type": "function", "function": {"name": text, "description": text}}
    ask([{"role": text, "content": [{"type": "text", "text": text}, picture]}], tools=[tool], model=text)
    thread = threading.Thread(target=echo, args=[{text: [text], "url": "javascript:alert(1)"}], name=text)
    thread.start()
    thread.join()
    print(text, "{script} {data}")
    fail(text)


@redrive.tool(effect="read")
def fetch(lines: int) -> str:
    return "".join(f"Line {number:07} of the catalogue.\n" for number in range(lines)) + "The last word"


def long():
    fetch(5_000)
    for _ in range(200):
        find_order()


@redrive.tool(effect="read")
def wait_for(file: str) -> str:
    while not os.path.exists(file):
        time.sleep(0.02)
    return "it came"


def live():
    wait_for("go.txt")


@redrive.tool
def log_in(settings=None) -> str:
    return "late" + os.urandom(12).hex() if settings is None else "in"


def signs_in_late():
    token = log_in()
    wait_for("sign.txt")
    log_in({"api_key": token})


async def clerk(question, *, lock):
    async with lock:
        async for word in dictate(question):
            yield word
    if await redrive.receive("approval"):
        yield {"approved": True}
    await wait(60)


async def serve():
    lock = trio.Lock()
    await lock.acquire()
    async with redrive.start(clerk, "Count.", id="served", handles={"lock": lock}) as run:
        await trio.sleep(0.05)
        lock.release()
        await run.send("approval", "yes")
        async for item in run.output():
            if isinstance(item, dict):
                break


if __name__ == "__main__":
    import agents

    redrive.record(agents.support, "My kettle never came.", id="support", tags={"customer": "17"})
    redrive.record(agents.hostile, MARKUP, id="hostile")
    trio.run(agents.serve)
    for name in ("parallel", "crowd", "trouble", "long", "doubt"):
        redrive.record(getattr(agents, name), id=name)
