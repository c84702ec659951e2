"""Queries and writes outside any tool."""

import asyncio
import os

import asyncpg


async def main():
    db = await asyncpg.connect(os.environ["DATABASE_URL"])
    row = await db.fetchrow(
        "insert into refunds (cents) values ($1) returning *, gen_random_uuid(), now()", 500
    )
    print(row, row["cents"], isinstance(row, asyncpg.Record))
    try:
        async with db.transaction():
            await db.execute("insert into refunds (cents) values (null)")
    except asyncpg.NotNullViolationError as error:
        print(error, error.column_name)
    try:
        await asyncio.wait_for(db.execute("select pg_sleep(5)"), 0.05)
    except TimeoutError:
        await db.executemany("insert into refunds (cents) values ($1)", ([cents] for cents in (1, 2)))
    async with db.transaction():
        print([dict(row) async for row in db.cursor("select * from refunds")])
    print(await (await db.prepare("select count(*) from refunds")).fetchval())
    await db.close()


asyncio.run(main())
