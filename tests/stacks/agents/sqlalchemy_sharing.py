"""Agents that share an engine, a connection or a session with their tools, or with earlier runs."""

import asyncio
import os

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

import redrive

engine = sa.create_engine(os.environ["DATABASE_URL"])
async_engine = create_async_engine(os.environ["ASYNC_URL"])
kept = orm.Session(engine)


class Base(orm.DeclarativeBase):
    pass


class Account(Base):
    __tablename__ = "accounts"
    id = orm.mapped_column(sa.Integer, primary_key=True)
    cents = orm.mapped_column(sa.Integer)


PAY = sa.update(Account).values(cents=Account.cents + 1).execution_options(synchronize_session=False)
TOTAL = sa.select(sa.func.sum(Account.cents))


@redrive.tool
def pay(db, ending=None):
    db.execute(PAY)
    if ending:
        getattr(db, ending)()


@redrive.tool
def pay_apart():
    with engine.begin() as db:
        db.execute(PAY)


@redrive.tool
async def pay_later(session):
    await session.execute(PAY)
    await session.commit()


def take_turns(db):
    seen = []
    for ending in (None, "commit", "rollback"):
        # The tool is first, or the agent is, and then the agent goes on in each way.
        for is_first in (False, True):
            for then in (lambda: seen.append(db.scalar(TOTAL)), db.commit, db.rollback):
                if is_first:
                    seen.append(db.scalar(TOTAL))
                pay(db, ending)
                then()
                db.commit()
    pay(db)
    return seen


def with_an_engine():
    pay_apart()
    with engine.begin() as db:
        return db.execute(sa.insert(Account).values(cents=1)).inserted_primary_key[0], db.scalar(TOTAL)


def with_a_connection():
    with engine.connect() as db:
        return take_turns(db)


def with_a_session():
    with orm.Session(engine) as session:
        account = session.get(Account, 1)
        before = account.cents
        pay(session, "commit")
        return account.cents - before, take_turns(session)


def with_a_kept_session():
    """It leaves its transaction open, for the next run to find."""
    total = kept.scalar(TOTAL)
    pay(kept)
    kept.commit()
    return total, kept.scalar(TOTAL)


async def with_an_async_session():
    async with AsyncSession(async_engine) as session:
        before = await session.scalar(TOTAL)
        await pay_later(session)
        return await session.scalar(TOTAL) >= before + 1


BLOCKING = [with_an_engine, with_a_connection, with_a_session, with_a_kept_session]


def set_up():
    Base.metadata.drop_all(engine)
    Base.metadata.create_all(engine)
    with engine.begin() as db:
        db.execute(sa.insert(Account).values(cents=1))
    engine.dispose()


async def serve():
    runs = [await redrive.arecord(with_an_async_session)]
    runs += await asyncio.gather(*(redrive.arecord(with_an_async_session) for _ in range(3)))
    await async_engine.dispose()
    return runs
