"""What redrive assumes of trio's insides. A failure here names what a new trio has changed."""


def test_only_deadlines_that_matter_read_the_clock(project):
    project.write(
        "agent.py",
        """
        import trio, redrive

        async def main():
            redrive.tag("at", "no deadline")
            async with trio.open_nursery() as nursery:
                nursery.start_soon(trio.sleep_forever)
                nursery.cancel_scope.cancel()
            redrive.tag("at", "relative")
            with trio.move_on_after(5), trio.CancelScope() as inner:
                inner.cancel()
            redrive.tag("at", "sleep")
            await trio.sleep(0.001)
            redrive.tag("at", "absolute")
            with trio.move_on_at(1e12):
                pass

        trio.run(main)
        """,
    )
    project.redrive("record", "agent.py")
    seen = [
        each.get("tags", {}).get("at", "read")
        for each in project.events()
        if each["kind"] in ("mark", "read")
    ]
    assert seen == ["no deadline", "relative", "read", "sleep", "read", "absolute", "read"]


def test_tasks_woken_together_run_in_the_order_they_were_made(project):
    project.write(
        "agent.py",
        """
        import trio

        async def wait(number, event):
            await event.wait()
            print(number)

        async def main():
            event = trio.Event()
            async with trio.open_nursery() as nursery:
                for number in range(50):
                    nursery.start_soon(wait, number, event)
                await trio.sleep(0.001)
                event.set()

        trio.run(main)
        """,
    )
    assert project.redrive("record", "agent.py").stdout.split() == [str(number) for number in range(50)]
