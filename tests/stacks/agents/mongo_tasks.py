"""Uses pymongo's async client, from several tasks and a tool."""

import asyncio
import contextlib
import os

import pymongo

import redrive

client = pymongo.AsyncMongoClient(os.environ["MONGO_URL"])
shop = client.async_shop


@redrive.tool
async def audit(order):
    return (await shop.audit.insert_one({"order": order})).inserted_id


async def sell(number):
    await shop.orders.insert_one(order := {"number": number, "cents": 500})
    stock = await shop.stock.find_one_and_update({"_id": "tea"}, {"$inc": {"sold": 1}}, upsert=True)
    return order, stock, await audit(order["_id"])


async def main():
    async with client:
        await client.drop_database(shop)
        await shop.create_collection("orders")
        async with await shop.orders.watch(max_await_time_ms=50) as changes:
            print(await asyncio.gather(*map(sell, range(4))))
            print([(await anext(changes))["fullDocument"] for _ in range(4)])
        print([each async for each in shop.orders.find(batch_size=2)])
        cursor = await shop.orders.aggregate([{"$project": {"_id": 0}}], batchSize=1)
        print(await cursor.next(), await cursor.close(), await client.address)
        async with client.start_session() as session, await session.start_transaction():
            print(await shop.orders.update_many({}, {"$set": {"paid": True}}, session=session))
        try:
            await shop.stock.insert_one({"_id": "tea"})
        except pymongo.errors.DuplicateKeyError as error:
            print(error.code, error)
        slow = shop.orders.find({"$where": "sleep(100) || true"})
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(slow.to_list(), 0.02)
        print(slow.alive)


asyncio.run(main())
