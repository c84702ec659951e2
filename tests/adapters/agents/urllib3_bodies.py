"""urllib3's versions differ in how they encode text, and in what they make of a body that is cut short."""

import os

import urllib3

url, pool = os.environ["MOCK_URL"], urllib3.PoolManager(retries=False, timeout=20)
print(pool.request("POST", f"{url}/echo", body="café").data.split(b'"body"')[1].split(b",")[0])
print(pool.request("HEAD", f"{url}/echo").data)

for packed in "01":
    # The server sends no second line until the agent has had the first.
    stream = f"{url}/stream?chunks=2&gate={os.getpid()}-{packed}&gzip={packed}"
    response = pool.request("GET", stream, headers={"Accept-Encoding": "gzip"}, preload_content=False)
    for piece in response.stream(decode_content=True):
        print(piece.count(b"\n"))
        pool.request("GET", f"{url}/open?gate={os.getpid()}-{packed}")

for size, options in [(None, {}), (4, {}), (4, {"enforce_content_length": True})]:
    response = pool.request("GET", os.environ["SHORT_URL"], preload_content=False, **options)
    try:
        print(b"".join(response.stream(size)))
    except urllib3.exceptions.HTTPError as error:
        print(type(error).__name__)
