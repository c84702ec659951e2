import io
import pickle

import requests
import urllib3
from table import DEAF_URL, RESPONSES, TIMEOUT, URL, case, uploads, waiting

session = requests.Session()
READS = {
    "content": lambda response: [response.content],
    "as it comes": lambda response: response.iter_content(None),
    "parts": lambda response: response.iter_content(5000),
    "raw": lambda response: iter(lambda: response.raw.read(3000), b""),
    "raw stream": lambda response: response.raw.stream(500, decode_content=False),
}
for route in RESPONSES:
    for how, read in READS.items():
        with case(route, how) as seen, session.get(f"{URL}/{route}", stream=True) as response:
            raw = response.raw
            seen += [response.status_code, response.reason, raw.version, raw.headers, raw.length_remaining]
            seen.append(steps := [])
            steps.extend(read(response))
            seen += [raw.tell(), raw.length_remaining, raw.closed]

with case("stalls") as seen, session.get(f"{URL}/stalls", stream=True, timeout=TIMEOUT * 5) as response:
    seen.append(next(pieces := response.iter_content(None)))
    response.raw._fp.fp.raw._sock.settimeout(0.01)
    next(pieces)
for url in (f"{URL}/silent", f"{URL}/hangs-up", DEAF_URL):
    with case(url):
        session.get(url, timeout=TIMEOUT if "silent" in url else 30)
with case("retries"):
    urllib3.PoolManager(retries=urllib3.Retry(2, status_forcelist=[503])).request("GET", f"{URL}/503")
for route in ("sized", "gzip", "empty", "cut"):
    with case(route, "preloaded") as seen:
        reply = urllib3.PoolManager(retries=False).request(
            "GET", f"{URL}/{route}", headers={"Accept-Encoding": "gzip"}
        )
        seen += [reply.data, reply.tell(), reply.closed]
with case("reuse") as seen, requests.Session() as own:
    for route in ("sized", "chunks", "gzip", "no-content", "303", "to-close"):
        seen += [own.get(f"{URL}/{route}").status_code, own.get(f"{URL}/reused").text]
with case("cookies and hooks") as seen, requests.Session() as own:
    own.hooks["response"].append(lambda response, **options: seen.append(response.url))
    seen += [own.get(f"{URL}/{route}").content for route in ("cookies", "303")]
with case("pickled") as seen:
    seen.append(pickle.loads(pickle.dumps(session.get(f"{URL}/gzip"))).content)
with case("form") as seen:
    seen.append(len(session.post(f"{URL}/echo", files={"a": io.BytesIO(b"file")}).content))
uploads(lambda url, body: session.post(url, data=iter(body) if type(body) is list else body).content)
with case("waiting") as seen:
    seen.append(
        session.post(f"{URL}/echo/waiting", data=waiting(lambda url: requests.get(url).content)).content
    )
