"""What recording adds to a query on loopback. Bare and recorded rounds alternate in one process.

./dev python benchmarks/queries.py [WORD]    only the rows whose names have that word

Each of `CLIENTS` starts a server and gives its rows. A row gives a function that makes one query.
"""

import contextlib
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import redrive

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import databases, servers

QUERIES, ROUNDS = 300, 21
Query = Callable[[int], object]
# Entered once a round, as a held connection is.
Row = Callable[[], contextlib.AbstractContextManager[Query]]


@contextlib.contextmanager
def sqlalchemy_rows() -> Iterator[dict[str, Row]]:
    import sqlalchemy as sa
    from sqlalchemy import orm

    class Base(orm.DeclarativeBase):
        pass

    class Order(Base):
        __tablename__ = "orders"
        id = orm.mapped_column(sa.Integer, primary_key=True)
        item = orm.mapped_column(sa.Text)
        cents = orm.mapped_column(sa.Integer)

    orders = Order.__table__

    def core(db, id: int) -> object:
        return db.execute(sa.select(orders).where(orders.c.id == id)).one()

    def mapped(session, id: int) -> object:
        return session.scalars(sa.select(Order).where(Order.id == id)).one()

    def held(opened, query) -> Row:
        @contextlib.contextmanager
        def row() -> Iterator[Query]:
            with opened() as db:
                yield lambda id: query(db, id)

        return row

    def checked_out(opened, query) -> Row:
        def once(id: int) -> object:
            with opened() as db:
                return query(db, id)

        return lambda: contextlib.nullcontext(once)

    with databases.new_postgres() as server, server.running():
        engine = sa.create_engine(server.url_for("psycopg"))
        Base.metadata.create_all(engine)
        with engine.begin() as db:
            db.execute(
                orders.insert(), [{"id": id, "item": f"tea {id}", "cents": id} for id in range(QUERIES)]
            )
        kinds = {"Core": (engine.connect, core), "ORM": (orm.sessionmaker(engine), mapped)}
        yield {
            f"SQLAlchemy {kind}, {name}": how(*parts)
            for name, how in (("held connection", held), ("a checkout a query", checked_out))
            for kind, parts in kinds.items()
        }
        engine.dispose()


@contextlib.contextmanager
def redis_rows() -> Iterator[dict[str, Row]]:
    import redis

    port = servers.free_port()
    command = [servers.program("redis-server"), "--port", port, "--bind", "127.0.0.1", "--save", ""]
    with servers.running(command, port), redis.Redis("127.0.0.1", port) as client:
        for id in range(QUERIES):
            client.set(f"item:{id}", f"tea number {id}, at {id} cents")
            client.hset(f"order:{id}", mapping={"item": f"tea {id}", "cents": id, "state": "paid"})
        yield {
            "Redis GET": lambda: contextlib.nullcontext(lambda id: client.get(f"item:{id}")),
            "Redis HGETALL": lambda: contextlib.nullcontext(lambda id: client.hgetall(f"order:{id}")),
        }


CLIENTS = [redis_rows, sqlalchemy_rows]


def microseconds(row: Row) -> float:
    """The mean, so that it includes the log's periodic writes."""
    with row() as query:
        query(0)
        began = time.perf_counter()
        for number in range(QUERIES):
            query(number)
        return (time.perf_counter() - began) / QUERIES * 1e6


def recorded(row: Row, store: str) -> float:
    run = redrive.record(lambda: microseconds(row), store=store)
    assert run.outcome == "ok" and not run.notes, (run.error, run.notes)
    return run.result


def main(word: str = "") -> None:
    print("| µs a query, median of rounds | bare | recorded | added (quartiles) |\n| --- | --- | --- | --- |")
    for client in CLIENTS:
        with client() as rows, tempfile.TemporaryDirectory() as store:
            for name, row in rows.items():
                if word not in name:
                    continue
                recorded(row, store)
                pairs = [(microseconds(row), recorded(row, store)) for _ in range(ROUNDS)]
                bare, logged = map(statistics.median, zip(*pairs, strict=True))
                low, added, high = statistics.quantiles(on - off for off, on in pairs)
                print(
                    f"| {name} | {bare:.0f} | {logged:.0f} | {added:.0f} ({low:.0f} to {high:.0f}) |",
                    flush=True,
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
