"""Redirects, cookies, uploads, HEAD, timeouts and cut streams."""

import io
import os

import requests

url = os.environ["MOCK_URL"]
with requests.Session() as session:
    response = session.get(f"{url}/redirect")
    print(
        response.status_code,
        response.reason,
        [each.status_code for each in response.history],
        response.json()["path"][:5],
    )
    print(bool(session.post(f"{url}/oauth/token").json()["access_token"]), len(session.cookies))
    print(session.post(f"{url}/echo", data=io.BytesIO(b"a file")).json()["body"])
    print(session.post(f"{url}/echo", data=iter([b"in ", b"pieces"])).json()["body"])
    print("the text" in session.post(f"{url}/echo", files={"a": ("a.txt", b"the text")}).text)
    with session.get(f"{url}/stream?chunks=4&gzip=1", stream=True) as response:
        print(response.headers["content-encoding"], len(list(response.iter_lines())))
    with session.get(f"{url}/stream?chunks=9&gap=0.01", stream=True) as response:
        print(bool(next(response.iter_lines())))
    for path in ("/slow?seconds=5", "/stream?chunks=4&cut=2"):
        try:
            session.get(url + path, timeout=0.5)
        except requests.RequestException as error:
            print(type(error).__name__)
