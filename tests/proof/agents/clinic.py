"""Passes private words from one kind of payload to the next. They are spelled backwards here."""

import os
import random
import sys
import traceback

import httpx2
import trio

import redrive

PATIENT = sys.argv[1]
client = httpx2.Client(base_url=os.environ["MOCK_URL"])


@redrive.tool(effect="read")
def look_up_patient(name):
    print("tenibacnitsup"[::-1])
    client.post("/cabinet", content="htimsrenni"[::-1])
    return {"illness": "sisongaidq"[::-1], "born": 19610000 + 412, "town": "wókarK"[::-1]}


@redrive.tool(effect="read")
def look_up_bed(ward):
    raise LookupError("no " + "rorredebz"[::-1])


@redrive.tool(effect="read")
def weather(city):
    yield from ("sunsh", "ine")


@redrive.model("local-1")
def summarise(prompt, temperature):
    return "yrammusx"[::-1]


def ask(text, **more):
    body = {"model": "small", "temperature": 0.5, "messages": [{"role": "user", "content": text}], **more}
    return client.post("/v1/chat/completions", json=body)


@redrive.step
async def triage():
    record = look_up_patient(PATIENT)
    ask(f"Treat {record['illness']} in {record['town']}.\n" + "A long standing instruction. " * 60)
    ask("tpmorpv"[::-1] + " " + "A long standing instruction. " * 60, stream=True)
    for piece in (record["illness"][:4], record["illness"][4:], "\n"):
        print(piece, end="", flush=True)
        await trio.sleep(0)
    client.get(f"/patients/{record['born']}", params={"town": record["town"]})
    redrive.tag("illness", record["illness"])
    random.seed(record["born"])
    return record


async def main():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(triage, name=PATIENT)


trio.run(main)
print(*weather("Lyon"), os.environ["WARD"], sep="")
summarise("tpmorplacol"[::-1], 0.25)
with open(f"{PATIENT}.txt", "w") as file:
    file.write("tnetnocelif"[::-1])
try:
    look_up_bed("ecruosni-literal")
except LookupError:
    traceback.print_exc()
print("detnirpw"[::-1])
raise RuntimeError("gnidnek"[::-1])
