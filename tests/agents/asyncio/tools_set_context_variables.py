"""What a tool sets in a context variable reaches its caller, and no other task."""

import asyncio
import contextlib
import contextvars
import dataclasses

import structlog
from kit import touch

import redrive

user = contextvars.ContextVar("user")


class Desk:
    def __init__(self):
        self.queue = contextvars.ContextVar("queue", default=None)


@dataclasses.dataclass
class Ticket:
    number: int


desk = Desk()


@redrive.tool
async def log_in(name, delay):
    user.set(name)
    structlog.contextvars.bind_contextvars(who=name)
    await asyncio.sleep(delay)


@redrive.tool
def take_a_ticket():
    touch()
    desk.queue.set(Ticket(7))
    structlog.contextvars.unbind_contextvars("who")
    raise LookupError


@redrive.tool
def as_admin():
    token = user.set("admin")
    yield 1
    user.reset(token)


def show():
    print(user.get("nobody"), desk.queue.get(), structlog.contextvars.get_contextvars())


async def visit(name, delay):
    await log_in(name, delay)
    show()
    with contextlib.suppress(LookupError):
        take_a_ticket()
    show()


async def main():
    await asyncio.gather(visit("ann", 0), visit("bob", 0.01))
    for _ in as_admin():
        show()
    show()


asyncio.run(main())
