"""`run_process` feeds, captures, inherits and is cancelled. [edit b"one" -> b"two"]"""

import subprocess

import trio


async def main():
    await trio.run_process("echo started >> ledger.txt; echo inherited", shell=True)
    print(await trio.run_process(["tr", "a-z", "A-Z"], stdin=b"one", capture_stdout=True))
    with trio.move_on_after(0.1) as scope:
        await trio.run_process(["sleep", "5"])
    print(scope.cancelled_caught)
    cat = await trio.lowlevel.open_process(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    async with cat.stdio:
        await cat.stdio.send_all(b"x")
        print(await cat.stdio.receive_some())
    print(await cat.wait())


trio.run(main)
