"""urllib3's own retries, and a pool of one that blocks. [racy]"""

import os
import random
import threading
import time

import urllib3

jitter = {} if urllib3.__version__.startswith("1.") else {"backoff_jitter": 0.001}
retries = urllib3.Retry(9, status_forcelist=[429], allowed_methods=None, backoff_factor=0.001, **jitter)
pool = urllib3.PoolManager(maxsize=1, block=True, retries=retries)
url = os.environ["MOCK_URL"]
response = pool.request("POST", f"{url}/v1/chat/completions", body=b'{"model": "flaky", "messages": []}')
print(response.status, len(response.retries.history))


def work(number):
    time.sleep(random.uniform(0, 0.01))
    print(number, pool.request("GET", f"{url}/stream?chunks=2").data)


for number in range(8):
    threading.Thread(target=work, args=(number,)).start()
