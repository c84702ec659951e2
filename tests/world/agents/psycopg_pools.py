"""Tools use the agent's pools, and so does the agent."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

from psycopg_pool import AsyncConnectionPool, ConnectionPool

import redrive

URL, INSERT = os.environ["DATABASE_URL"], "insert into refunds (cents) values (%s) returning id"
pool = ConnectionPool(URL, min_size=2, open=True)
own = redrive.resource(lambda: ConnectionPool(URL, min_size=1, open=True))


@redrive.tool
def refund(cents):
    with (pool if cents % 2 else own).connection() as db:
        return db.execute(INSERT, [cents]).fetchone()


@redrive.tool
async def arefund(apool, cents):
    async with apool.connection() as db:
        return await (await db.execute(INSERT, [cents])).fetchone()


async def main():
    async with AsyncConnectionPool(URL, min_size=2, open=False) as apool:
        print(await asyncio.gather(*(arefund(apool, cents) for cents in range(4))))
        async with apool.connection() as db, db.cursor() as cursor:
            await cursor.execute(INSERT, [500])
            print([row async for row in cursor])


with ThreadPoolExecutor(4) as threads:
    print(list(threads.map(refund, range(4))))
with pool.connection() as db:
    print(db.execute("select count(*) from refunds").fetchall())
pool = None
own.close()
asyncio.run(main())
