"""What libraries take from the machine in ways of their own: addresses, and a native clock."""

import time

DUE = """
    import datetime, typing
    import pydantic

    class Task(pydantic.BaseModel):
        due: typing.Annotated[pydantic.FutureDatetime, pydantic.AwareDatetime] | None = None
        done: list[pydantic.PastDatetime] | int = 0
        default: pydantic.FutureDate | None = None

    PAST = pydantic.TypeAdapter(pydantic.PastDatetime)

    def agent():
        soon = datetime.datetime.now() + datetime.timedelta(seconds=2)
        print(Task(due=soon.astimezone()), Task.model_json_schema())
        for check in (
            lambda: Task(done=[soon], default=datetime.date.today()),
            lambda: PAST.validate_python(soon),
        ):
            try:
                check()
            except pydantic.ValidationError as error:
                print(error)

    if __name__ == "__main__":
        agent()
"""


def test_pydantics_clock_replays_once_the_moment_has_passed(project):
    project.write("agent.py", DUE)
    printed = project.redrive("record", "--id", "script", "agent.py").stdout
    assert printed.count("should be in the past") == 2 and "should be in the future" in printed
    project.python("-c", "import agent, redrive; redrive.record(agent.agent, id='function')")
    time.sleep(2)
    assert project.redrive("replay", "script").stdout == printed
    assert "Not in the recording" not in project.redrive("replay", "function").stderr
    in_process = "import agent, redrive; redrive.replay('function', agent=agent.agent, in_process=True)"
    assert "pydantic's FutureDatetime read today's clock" in project.python("-c", in_process, expect=1).stderr


def test_sqlalchemy_makes_indexes_and_keys_in_one_order(project):
    project.write(
        "agent.py",
        """
        import pickle
        import sqlalchemy as sa

        tables = sa.MetaData()
        notes = sa.Table("notes", tables, *(sa.Column(f"c{n}", sa.Integer, index=True) for n in range(9)))
        for n in range(9):
            sa.Table(f"t{n}", tables, sa.Column("id", sa.Integer, sa.ForeignKey(f"t{(n + 1) % 9}.id")))

        def agent():
            print(notes.indexes, len(pickle.loads(pickle.dumps(tables)).tables["notes"].indexes))
            postgres = sa.create_mock_engine("postgresql://", lambda sql, *_, **__: print(sql))
            tables.create_all(postgres, checkfirst=False)
            tables.create_all(sa.create_engine("sqlite:///notes.db"))
        """,
    )
    printed = project.python("-c", "import agent, redrive; redrive.record(agent.agent)", cold=True).stdout
    assert printed.count("CREATE INDEX") == printed.count("ALTER TABLE") == 9
    (project.folder / "notes.db").unlink()
    assert project.redrive("replay", "last", cold=True).stdout == printed
