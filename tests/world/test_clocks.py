"""Clocks whose readings seldom differ between a recording and its replay, so only the log can tell."""


def test_todays_date_is_a_read_also_through_a_method_bound_before_the_hooks(project):
    project.write(
        "agent.py",
        """
        import datetime
        today = datetime.date.today
        import redrive
        redrive.record(lambda: [today(), datetime.date.today(), datetime.datetime.today()])
        """,
    )
    project.python("agent.py")
    assert [each.get("source") for each in project.events()].count("time.time") == 3
