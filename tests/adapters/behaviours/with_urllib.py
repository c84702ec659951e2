import http.cookiejar
import urllib.request

from table import DEAF_URL, RESPONSES, TIMEOUT, URL, case, uploads, waiting


def into(response):
    size = response.readinto(buffer := bytearray(700))
    return bytes(buffer[:size])


def send(url, body=None, opener=urllib.request.urlopen):
    with opener(url, body) as response:
        return response.read()


READS = {
    "all": lambda response: response.read(),
    "parts": lambda response: response.read(4000 if response.length is None else 5),
    "lines": lambda response: b"".join(response.readlines(2000)),
    "into": into,
}
for route in RESPONSES:
    for how, read in READS.items():
        with case(route, how) as seen, urllib.request.urlopen(f"{URL}/{route}") as response:
            seen += [response.status, response.reason, response.version, response.getheaders(), response.url]
            seen += [response.chunked, response.will_close, response.length, steps := []]
            while data := read(response):
                steps.append((data, response.length, response.isclosed()))

for route in ("stalls", "stalls-sized"):
    with case(route) as seen, urllib.request.urlopen(f"{URL}/{route}", timeout=TIMEOUT * 5) as response:
        seen += [response.read1(), response.fp.raw._sock.getpeername()]
        response.fp.raw._sock.settimeout(0.01)
        with case(route, "times out"):
            response.read1()
        response.read1()
for url in (f"{URL}/silent", f"{URL}/hangs-up", f"{URL}/503", DEAF_URL):
    with case(url):
        urllib.request.urlopen(url, timeout=TIMEOUT if "silent" in url else 30)
with (
    case("HEAD") as seen,
    urllib.request.urlopen(urllib.request.Request(f"{URL}/empty", method="HEAD")) as response,
):
    seen += [response.length, response.read()]
with case("cookies") as seen:
    opener = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar()))
    seen += [send(f"{URL}/{route}", opener=opener.open) for route in ("cookies", "echo")]
uploads(send)
with case("waiting") as seen:
    seen.append(send(f"{URL}/echo/waiting", waiting(send)))
