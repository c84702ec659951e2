"""What a body's own threads call and print is that call's. They use up none of the agent's names. [varies]"""

import threading
from concurrent.futures import ThreadPoolExecutor

import kit

import redrive


@redrive.tool
def settle():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: print(kit.pay(1))).result()
    thread = threading.Thread(target=lambda: print(kit.pay(2)))
    thread.start()
    thread.join()


settle()
print(kit.payments())
with ThreadPoolExecutor(1) as own:
    print(threading.Thread().name, own.submit(lambda: threading.current_thread().name).result())
    assert len(own._threads) == 1
