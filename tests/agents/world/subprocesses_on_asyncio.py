"""Children race on asyncio, and one is too slow. [erratic]"""

import asyncio
from asyncio.subprocess import PIPE

from kit import latency


async def shell(name):
    command = f"echo started >> ledger.txt; sleep {latency():.3f}; echo {name} $$; echo inherited"
    child = await asyncio.create_subprocess_shell(command, stdout=PIPE if name < "c" else None)
    print(await child.communicate(), child.returncode, child.pid)


async def main():
    await asyncio.gather(*map(shell, "abcd"))
    cat = await asyncio.create_subprocess_exec("cat", stdin=PIPE, stdout=PIPE)
    cat.stdin.write(b"one\ntwo\n")
    await cat.stdin.drain()
    print(await cat.stdout.readline())
    try:
        await asyncio.wait_for(cat.wait(), 0.02)
    except TimeoutError:
        cat.stdin.close()
    print([line async for line in cat.stdout], await cat.wait())


asyncio.run(main())
