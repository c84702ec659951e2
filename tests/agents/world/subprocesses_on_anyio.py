"""anyio's processes, on both back ends."""

import anyio


async def main():
    print(await anyio.run_process("echo started >> ledger.txt; cat", input=b"one"))
    async with await anyio.open_process(["echo", "two"]) as child:
        print(await child.stdout.receive())
    print(child.returncode)


for backend in ("asyncio", "trio"):
    anyio.run(main, backend=backend)
