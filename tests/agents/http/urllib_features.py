"""urllib: a redirect, a form, gzip, an error status and a cut stream."""

import gzip
import http.client
import json
import os
import urllib.error
import urllib.request

url = os.environ["MOCK_URL"]
with urllib.request.urlopen(f"{url}/redirect") as response:
    print(response.status, response.reason, "/echo" in response.url, response.headers.get_content_type())
print(json.load(urllib.request.urlopen(f"{url}/echo?split=5", b"a=1"))["body"])
print(len(gzip.decompress(urllib.request.urlopen(f"{url}/stream?chunks=3&gzip=1").read()).splitlines()))
print(len(list(urllib.request.urlopen(f"{url}/stream?chunks=3"))))
try:
    urllib.request.urlopen(f"{url}/v1/chat/completions", b'{"model": "flaky", "messages": []}')
except urllib.error.HTTPError as error:
    print(error.code, bool(error.read()))
try:
    urllib.request.urlopen(f"{url}/stream?chunks=4&cut=2").read()
except http.client.IncompleteRead as error:
    print(type(error).__name__)
