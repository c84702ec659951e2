"""Puts a secret in every place that a run is logged from."""

import os
import sys
import traceback

import httpx2
import trio
from pydantic import SecretStr

import redrive

API_KEY = "literal-canary-5d1f8a3c"
CARD = "CARD 4242 canary"
KEY, URL = os.environ["SHOP_TOKEN"], os.environ["MOCK_URL"]
client = httpx2.Client(base_url=URL)


@redrive.tool(effect="read")
def unlock(key, card):
    print("unlocking with", key)
    return {"note": f"opened by {key}", "pin": SecretStr(f"vault-{'yranac'[::-1]}-{os.urandom(4).hex()}")}


@redrive.tool(effect="read")
def refuse(key):
    reply = client.get("/missing", headers={"X-Api-Key": "yranac"[::-1]}, params={"note": key})
    reply.raise_for_status()


@redrive.tool
def log_in():
    """Nothing shows that this is a credential, until it is sent as one."""
    return made_up("late")


def made_up(kind):
    """A credential that neither the source nor the environment gives away."""
    return f"{kind}-{'yranac'[::-1]}-77aa88bb"


async def stutter(text):
    for piece in (text[:1], text[1:9], text[9:]):
        print(piece, end="", flush=True)
        await trio.sleep(0.0001)
    print()


print(late := log_in())
redrive.tag("late", late)
print(client.get("/echo", headers={"X-Auth-Token": late}).text)
print(client.get("/echo", headers={"Authorization": f"Bearer {made_up('header')}"}).text)
print(client.get("/echo", headers={"Cookie": f"sid={made_up('cookie')}"}).text)
print(client.get("/echo?split=3", params={"api_key": made_up("query"), "other": API_KEY}).text)
print(client.get(URL.replace("://", f"://me:{made_up('userinfo')}@") + "/echo").text)
for how in ("split=1", "split=7", "split=0", "gzip=1&split=5"):
    grant = client.post(f"/oauth/token?{how}", data={"client_secret": made_up("form")}).json()
    print(grant, client.post("/echo", content=grant["access_token"]).text)
messages = [{"role": "user", "content": f"My keys are {KEY}, {API_KEY} and {sys.argv[2]}; {CARD}."}]
print(client.post("/v1/chat/completions", json={"model": "m", "max_tokens": 5, "messages": messages}).text)
for name in ("notes.txt", ".env"):
    with open(name) as file:
        print(file.read(), end="")
opened = unlock(KEY, CARD)
print(opened["note"], opened["pin"].get_secret_value(), CARD, sys.argv[1:])
trio.run(stutter, KEY)
redrive.tag("key", KEY)
try:
    refuse(KEY)
except httpx2.HTTPStatusError:
    traceback.print_exc()
raise RuntimeError(f"{KEY} and {API_KEY} were refused")
