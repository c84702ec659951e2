"""An agent in a package, whose server sets up what a replay never runs."""

import json
import os
import pty

CLERK = """
    import contextvars
    import sqlite3

    import structlog
    from opentelemetry import trace

    TENANT = contextvars.ContextVar("tenant")
    DB = sqlite3.connect("shop.db")


    class Clerk:
        user = contextvars.ContextVar("user")

        def __init__(self, greeting):
            self.greeting = greeting

        async def answer(self):
            # The second run finds it imported.
            from shop import prompts

            structlog.get_logger().info("answering")
            DB.execute("create table if not exists tickets (text)")
            with DB:
                DB.execute("insert into tickets values (?)", [prompts.TEXT])
                assert DB.in_transaction and DB.total_changes
            yield [self.greeting, TENANT.get(), self.user.get(), structlog.contextvars.get_contextvars()]
            yield str(trace.get_current_span().get_span_context().trace_id)

        __call__ = answer


    clerk = Clerk("Hello")
"""
SERVER = """
    import asyncio
    import json

    import structlog
    from opentelemetry.sdk.trace import TracerProvider

    import redrive
    from shop.clerk import TENANT, clerk


    async def request(agent, id):
        TENANT.set("acme")
        clerk.user.set("17")
        structlog.contextvars.bind_contextvars(path="/tickets")
        with TracerProvider().get_tracer("shop").start_as_current_span("request"):
            async with redrive.start(agent, id=id) as run:
                print(json.dumps([item async for item in run.output()]))


    structlog.configure(processors=[structlog.processors.JSONRenderer()])
    asyncio.run(request(clerk.answer, "method"))
    asyncio.run(request(clerk, "object"))
"""


def test_an_object_and_its_method_replay_with_the_context_that_the_server_gave(project):
    project.hurried().write("shop/clerk.py", CLERK)
    project.write("shop/prompts.py", "TEXT = open('prompt.txt').read()")
    project.write("prompt.txt", "Be brief.")
    project.write("server.py", SERVER)
    _, by_method, _, by_object = map(json.loads, project.python("server.py").stdout.splitlines())
    assert by_method[0] == ["Hello", "acme", "17", {"path": "/tickets"}]
    assert project.redrive("replay", "method").stdout.endswith(f"{json.dumps(by_method[0])}\n{by_method[1]}")

    screen, terminal = pty.openpty()
    project.redrive("replay", "object", stdout=terminal, stderr=terminal)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        assert f"{by_object[1]}\r\nredrive: run object replayed faithfully" in shown.read(4096).decode()
