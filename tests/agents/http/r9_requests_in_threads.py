"""R9: threads make HTTP calls at once, through one session. [racy]"""

import os
import threading

import requests

session, url = requests.Session(), os.environ["MOCK_URL"]


def work(number):
    print(number, session.get(f"{url}/stream?chunks=2&gzip={number % 2}").text.split())
    print(number, session.post(f"{url}/echo", json={"n": number}).json()["body"])


threads = [threading.Thread(target=work, args=(number,)) for number in range(8)]
for thread in threads:
    thread.start()
