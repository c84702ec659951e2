"""What else can be done with a served run."""

import json

import redrive

SERVER = """\
import asyncio, sys, redrive
SLOT = asyncio.Lock()

@redrive.tool(effect="read")
async def check(seconds):
    await asyncio.sleep(seconds)

@redrive.tool
async def refund(pool):
    await asyncio.sleep(0.001)
    pool.append(1)

async def agent(*, pool):
    async with SLOT:
        await check(0.02)
    is_approved, refunded = await redrive.receive("approval"), []
    async def settle(seconds):
        await check(seconds)
        if is_approved and not refunded:
            await refund(pool)
            refunded.append(True)
    await asyncio.gather(settle(0), settle(0.5))
    yield {"refunds": len(refunded)}

async def request(id):
    async with redrive.start(agent, id=id, handles={"pool": []}) as run:
        await run.send("approval", True)

async def main():
    await asyncio.gather(request("first"), request("second"))

if __name__ == "__main__":
    asyncio.run(main())
"""


def test_show_explore_debug_rerun_and_fork(project):
    project.hurried().write("server.py", SERVER)
    project.python("server.py")
    shown = project.redrive("show", "second").stdout
    assert all(words in shown for words in ("a lock", "receive", "refunds"))
    assert "refund" in project.redrive("explore", "second", expect=1).stdout

    run = redrive.load("second", store=project.store)
    commands = "--ex", f"goto {run.calls('refund')[0].seq}", "--ex", "print (is_approved, pool)"
    assert "(True, <the handle pool>)" in project.redrive("debug", "second", *commands).stdout

    project.redrive("rerun", "second", "--id", "again")
    project.write("no.json", "false")
    seq = run.calls("receive")[0].seq
    project.redrive("fork", "second", "--at", seq, "--set", f"{seq}=no.json", "--id", "denied")
    refunds = [json.loads(project.redrive("replay", id).stdout)["refunds"] for id in ("again", "denied")]
    assert refunds == [1, 0]
