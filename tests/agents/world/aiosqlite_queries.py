"""aiosqlite queries from a thread of its own. [edit "ann" -> "bob"]"""

import asyncio
import os

import aiosqlite


async def main():
    async with aiosqlite.connect("names.db") as db:
        db.row_factory = aiosqlite.Row
        await db.execute("create table names (name)")
        await db.execute("insert into names values (?)", ["ann"])
        await db.commit()
        async with db.execute("select * from names") as cursor:
            print([dict(row) async for row in cursor])


asyncio.run(main())
os.remove("names.db")
