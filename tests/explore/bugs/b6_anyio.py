"""A request is cancelled just as its handler replies, and is answered twice."""

import anyio
from lag import FIXED, lag

import redrive


@redrive.tool(effect="read")
async def wait_for(what, milliseconds):
    await anyio.sleep(lag(milliseconds))
    return what


class Request:
    def __init__(self):
        self.replies, self.is_answered = [], False

    async def reply(self, text):
        if self.is_answered:
            return
        self.is_answered = FIXED
        await anyio.lowlevel.checkpoint()
        self.replies.append(text)
        self.is_answered = True


async def handle(request):
    await request.reply(await wait_for("result", 5))


async def cancel(request):
    await request.reply(await wait_for("cancelled", 15))


async def main():
    request = Request()
    async with anyio.create_task_group() as group:
        group.start_soon(handle, request)
        group.start_soon(cancel, request)
    assert len(request.replies) == 1, request.replies


anyio.run(main)
