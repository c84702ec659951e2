"""HTTP inside the bodies of tools, which alone import the client."""

import os

import trio

import redrive


@redrive.tool(effect="read")
def fetch(path):
    import httpx

    return httpx.get(os.environ["MOCK_URL"] + path, follow_redirects=True)


@redrive.tool
async def pay():
    import httpx2

    async with httpx2.AsyncClient() as client:
        return await client.post(os.environ["MOCK_URL"] + "/pay", json={"cents": 5})


@redrive.tool(effect="read")
def ask():
    import openai

    openai.OpenAI(max_retries=0).chat.completions.create(
        model="flaky", messages=[{"role": "user", "content": "hi"}]
    )


for reply in (fetch("/redirect"), fetch("/stream?chunks=2&gzip=1"), trio.run(pay)):
    print(type(reply), reply, reply.history, reply.url.path, reply.http_version, reply.request.read())
    print(reply.headers.get("content-encoding"), "\n~", repr(reply.text), reply.elapsed)
print(list(fetch("/oauth/token").cookies))
try:
    fetch("/missing").raise_for_status()
except Exception as error:
    print(type(error), error.response.json())
try:
    ask()
except Exception as error:
    print(type(error), error.status_code, error.response.status_code, error.request.method, error.type)
    print("~", error, error.response.json(), error.request_id, error.body)
