"""Tools use the agent's pool, and so does the agent."""

import asyncio
import os

import asyncpg

import redrive

URL, INSERT = os.environ["DATABASE_URL"], "insert into refunds (cents) values ($1) returning id"
own = redrive.resource(lambda: asyncpg.create_pool(URL, min_size=1, max_size=2))


@redrive.tool
async def refund(pool, cents):
    async with (pool if cents % 2 else await own).acquire() as db:
        return await db.fetchval(INSERT, cents)


async def direct(pool, cents):
    async with pool.acquire() as db:
        return await db.fetchval(INSERT, cents)


async def main():
    pool = await asyncpg.create_pool(URL, min_size=1, max_size=2)
    print(await asyncio.gather(*(each(pool, cents) for cents in range(4) for each in (refund, direct))))
    db = await pool.acquire()
    print(await db.fetchval(INSERT, 500))
    await pool.release(db)
    print(await pool.fetch("select * from refunds"))
    await pool.close()
    await own.close()


asyncio.run(main())
