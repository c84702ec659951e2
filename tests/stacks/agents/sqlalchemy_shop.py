"""Core and the ORM, on the driver that DATABASE_URL names. It prints all that it learns."""

import asyncio
import datetime
import decimal
import os
import uuid
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.dialects import postgresql as pg
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

URL = os.environ["DATABASE_URL"]


class Base(orm.DeclarativeBase):
    pass


class Customer(Base):
    __tablename__ = "customers"
    id = orm.mapped_column(sa.Integer, primary_key=True)
    name = orm.mapped_column(sa.String(20), unique=True)
    password = orm.mapped_column(sa.String(50))
    refunds = orm.relationship("Refund", order_by="Refund.cents")


class Refund(Base):
    __tablename__ = "refunds"
    id = orm.mapped_column(sa.Integer, primary_key=True)
    customer = orm.mapped_column(sa.ForeignKey("customers.id"))
    cents = orm.mapped_column(sa.Integer)


KINDS = [
    (sa.JSON, {"a": [1, None]}),
    (sa.Uuid, uuid.UUID(int=7)),
    (sa.Numeric(8, 2), decimal.Decimal("1.50")),
    (sa.LargeBinary, b"\0\xff"),
    (sa.Interval, datetime.timedelta(days=1, seconds=2)),
    (sa.DateTime(timezone=True), datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC)),
    (sa.Time, datetime.time(3, 4)),
    (sa.Boolean, True),
]
if URL.startswith("postgresql"):
    KINDS += [
        (pg.JSONB, {"b": 2}),
        (pg.ARRAY(sa.Uuid), [uuid.UUID(int=8)]),
        (pg.INT4RANGE, pg.Range(1, 5)),
        (pg.DATERANGE, pg.Range(datetime.date(2020, 1, 1), None)),
        (pg.INET, "10.0.0.1/8"),
    ]
if URL.startswith(("postgresql+psycopg:", "postgresql+psycopg_async", "postgresql+asyncpg")):
    KINDS.append((pg.INT4MULTIRANGE, [pg.Range(1, 3), pg.Range(5, 7)]))
kinds = sa.Table("kinds", Base.metadata, *(sa.Column(f"c{at}", kind) for at, (kind, _) in enumerate(KINDS)))
refunds = Refund.__table__


def listen(engine):
    @sa.event.listens_for(engine, "connect")
    def greet(connection, record):
        cursor = connection.cursor()
        cursor.execute("select 7")
        record.info["greeting"] = cursor.fetchone()[0]
        cursor.close()

    @sa.event.listens_for(engine, "after_cursor_execute")
    def count(connection, cursor, statement, *rest):
        if statement.startswith("UPDATE"):
            print("updated", cursor.rowcount, connection.info["greeting"])


def core(db):
    Base.metadata.drop_all(db)
    Base.metadata.create_all(db)
    print(db.dialect.server_version_info, db.get_isolation_level())
    added = db.execute(refunds.insert().values(cents=500))
    print(added.inserted_primary_key, added.rowcount)
    db.execute(refunds.insert(), [{"cents": cents} for cents in range(250)])
    print(db.execute(refunds.insert().returning(refunds.c.id), [{"cents": 1}, {"cents": 2}]).all())
    change = refunds.update().where(refunds.c.cents == sa.bindparam("old")).values(cents=sa.bindparam("new"))
    db.execute(change, [{"old": 1, "new": 3}, {"old": 2, "new": 4}])
    db.execute(kinds.insert().values({f"c{at}": value for at, (_, value) in enumerate(KINDS)}))
    print(db.execute(kinds.select()).one())
    row = db.exec_driver_sql("select * from kinds").one()
    print([(type(each), bytes(each) if isinstance(each, memoryview) else each) for each in row])
    db.commit()

    ordered = sa.select(refunds.c.cents).order_by(refunds.c.id)
    print(
        sum(row.cents for row in db.execute(ordered)),
        db.execute(ordered).first(),
        len(db.execute(ordered).all()),
    )
    print([len(part) for part in db.execute(ordered.execution_options(yield_per=100)).partitions()])
    db.execute(sa.insert(Customer).values(name="ann", password="a-Customers-0wn-secret"))
    try:
        with db.begin_nested():
            db.execute(sa.insert(Customer).values(name="ann"))
    except sa.exc.IntegrityError as error:
        names = ("pgcode", "sqlstate", "sqlite_errorname", "args")
        print(error, type(error.orig), [getattr(error.orig, name, None) for name in names])
        print(getattr(getattr(error.orig, "diag", error.orig.__cause__), "constraint_name", None))
    db.commit()

    db.execution_options(isolation_level="AUTOCOMMIT")
    db.execute(refunds.delete().where(refunds.c.cents == 249))
    db.rollback()
    reflected = sa.Table("refunds", sa.MetaData(), autoload_with=db)
    print([(each.name, each.type) for each in reflected.c], reflected.foreign_keys)


def visit(session, name):
    session.add(Customer(name=name, refunds=[Refund(cents=len(name)), Refund(cents=1000)]))
    session.commit()
    found = session.scalars(sa.select(Customer).filter_by(name=name)).one()
    others = session.scalars(sa.select(Customer).order_by(Customer.id)).all()
    return found.id, [each.cents for each in found.refunds], [each.name for each in others]


NAMES = ["bo", "cyd", "dora", "ellen"]
OPTIONS = {"pool_size": 2, "max_overflow": 0, "pool_pre_ping": True}


def on_threads():
    def session_for(name):
        with orm.Session(engine) as session:
            return visit(session, name)

    engine = sa.create_engine(URL, **OPTIONS)
    listen(engine)
    with engine.connect() as db:
        core(db)
    with ThreadPoolExecutor(4) as threads:
        print("in any order:", list(threads.map(session_for, NAMES)))
    print(engine.pool.status())
    engine.dispose()


async def on_tasks():
    async def session_for(name):
        async with AsyncSession(engine) as session:
            return await session.run_sync(visit, name)

    engine = create_async_engine(URL, **OPTIONS)
    listen(engine.sync_engine)
    async with engine.connect() as db:
        await db.run_sync(core)
    print("in any order:", await asyncio.gather(*map(session_for, NAMES)))
    async with engine.connect() as db:
        print(sum([row.cents async for row in await db.stream(refunds.select())]))
        print((await db.execute(sa.text("select 1"))).scalar())
    await engine.dispose()


if "async" in URL or "aio" in URL:
    asyncio.run(on_tasks())
else:
    on_threads()
