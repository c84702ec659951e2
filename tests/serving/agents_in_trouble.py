"""A server whose store fails, or that is killed. Each payment and each receipt seen goes in a ledger."""

import asyncio
import itertools
import json
import os
import random
import resource
import shutil
import signal
import sys
import time
import warnings

import redrive

LEDGER = os.open("ledger", os.O_WRONLY | os.O_CREAT | os.O_APPEND)


@redrive.tool
async def pay(name):
    os.write(LEDGER, f"paid {name}\n".encode())
    if random.random() < 0.7:
        await asyncio.sleep(random.random() / 500)
    return os.urandom(3000).hex()


@redrive.tool
def pay_blocking(name):
    os.write(LEDGER, f"paid {name}\n".encode())
    return os.urandom(3000).hex()


async def agent(name, count):
    for number in range(count):
        payment = f"{name}.{number}"
        _ = await pay(payment) if number % 3 else pay_blocking(payment)
        yield payment


async def request(name, count, meanwhile=bool, **options):
    async with redrive.start(agent, name, count, **options) as run:
        async for payment in run.output():
            os.write(LEDGER, f"seen {payment}\n".encode())
            meanwhile()
    return run


async def serve(*args, **options):
    runs = await asyncio.gather(*(request(name, *args, **options) for name in "abc"), return_exceptions=True)
    print(
        json.dumps({"errors": [repr(run) for run in runs if isinstance(run, Exception)], **redrive.stats()})
    )


async def serve_for_ever(life):
    async def client(name):
        for number in itertools.count():
            await request(f"{life}{name}{number}", 4, store=f"store{life}")

    await asyncio.gather(*map(client, "abcd"))


def kill_again_and_again(times):
    asyncio.run(request("warm", 0))
    warnings.filterwarnings("ignore", ".* multi-threaded", DeprecationWarning)
    for life in range(times):
        # By progress, early and late, since a busy machine may get nowhere in a given time.
        enough = os.fstat(LEDGER).st_size + 1 + life * 199 % 600
        if (pid := os.fork()) == 0:
            random.seed()
            asyncio.run(serve_for_ever(life))
        while os.fstat(LEDGER).st_size < enough:
            time.sleep(0.001)
        time.sleep(random.random() / 200)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["kill", times]:
            kill_again_and_again(int(times))
        case ["full", on_log_error]:
            resource.setrlimit(resource.RLIMIT_FSIZE, (80_000, 80_000))
            asyncio.run(serve(40, on_log_error=on_log_error))
        case ["deleted", on_log_error]:
            deleting = lambda: shutil.rmtree(".redrive", ignore_errors=True)  # noqa: E731
            asyncio.run(serve(40, deleting, on_log_error=on_log_error))
        case [store, on_log_error]:
            asyncio.run(serve(40, store=store, on_log_error=on_log_error))
