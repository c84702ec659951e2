"""Uses most of pymongo's blocking client, from several threads and a tool."""

import datetime as dt
import os
import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import bson
import gridfs
import pymongo
from bson.raw_bson import RawBSONDocument
from pymongo import errors

import redrive

client = pymongo.MongoClient(os.environ["MONGO_URL"], tz_aware=True, uuidRepresentation="standard")
shop = client.shop


class ProjectsId(bson.ObjectId):
    pass


@redrive.tool
def audit(order):
    return shop.audit.insert_one({"order": order})


def sell(number):
    order = {"number": number, "cents": 500}
    inserted = shop.orders.insert_one(order)
    assert inserted.inserted_id == order["_id"]
    updated = shop.stock.update_one({"_id": "tea"}, {"$inc": {"sold": 1}}, upsert=True)
    return order, updated, audit(order["_id"]), shop.stock.find_one("tea")


def values():
    document = {
        "_id": ProjectsId(),
        "numbers": [bson.Int64(7), bson.Decimal128("1.10"), float("inf")],
        "times": [dt.datetime.now(dt.UTC), bson.Timestamp(5, 6)],
        "bytes": [b"\xff", bson.Binary(b"\0\1", 128), uuid.uuid4()],
        "code": [bson.Code("f(x)", {"x": 1}), re.compile("^a", re.I)],
        "others": [bson.DBRef("stock", "tea", note=1), bson.MinKey(), bson.MaxKey(), bson.SON(b=1, a=2)],
    }
    print(type(shop.values.insert_one(document).inserted_id))
    print(found := shop.values.find_one(), shop.dereference(found["others"][0]))
    for cls in (bson.SON, RawBSONDocument):
        options = shop.codec_options.with_options(document_class=cls)
        print(found := shop.values.with_options(options).find_one(), found["times"])
    print([bson.decode_all(batch) for batch in shop.stock.find_raw_batches()])


def cursors():
    print(shop.items.insert_many({"n": n, "name": f"item {n}"} for n in range(9)))
    cursor = shop.items.find({"name": re.compile("^item")}, {"_id": 0}).sort("n", -1).batch_size(2)
    print(next(cursor), cursor.alive, cursor.retrieved, cursor.cursor_id, cursor.to_list(), cursor.alive)
    print(next(cursor.rewind()), cursor.close(), cursor.alive, shop.items.find()[3])
    print(list(shop.items.aggregate([{"$match": {"n": {"$gt": 3}}}], batchSize=2)))
    shop.items.aggregate([{"$out": "copies"}])
    next(shop.items.find(batch_size=2))
    print(shop.items.count_documents({}), shop.items.distinct("n"), shop.items.estimated_document_count())


def administration():
    print(shop.items.create_index("n", unique=True), list(shop.items.list_indexes()))
    print(shop.create_collection("log", capped=True, size=4096).options(), shop.list_collection_names())
    command = {"count": "items"}
    print(shop.command(command)["n"], shop.command(command)["n"], command)
    print(client.address, client.is_primary, client.server_info()["version"], client.list_database_names())


def failures():
    twin = {"n": 1}
    writes = [pymongo.UpdateOne({"n": 2}, {"$set": {"a": 1}}), pymongo.InsertOne(added := {"n": 20})]
    print(shop.items.bulk_write(writes), added)
    print(client.bulk_write([pymongo.InsertOne({"n": 21}, namespace="shop.items")], verbose_results=True))
    for attempt in (
        lambda: shop.items.insert_one(twin),
        lambda: shop.items.bulk_write([pymongo.DeleteOne({"n": 0}), pymongo.InsertOne({"n": 3})]),
        lambda: shop.items.find_one({"$nonsense": 1}),
        lambda: shop.items.insert_one({"set": {1}}),
        lambda: shop.items.insert_many([]),
    ):
        try:
            attempt()
        except (errors.PyMongoError, bson.errors.BSONError, TypeError) as error:
            print(repr(error), getattr(error, "details", None), twin)


def transactions():
    with shop.orders.watch(max_await_time_ms=50) as changes, client.start_session() as session:
        print(session.with_transaction(lambda its: shop.orders.insert_one({"number": 9}, session=its)))
        session.start_transaction()
        shop.orders.delete_many({}, session=session)
        print(session.in_transaction, session.abort_transaction(), session.in_transaction)
        print(session.session_id, session.operation_time, next(changes), changes.resume_token)


client.drop_database(shop)
with ThreadPoolExecutor(4) as pool:
    print(list(pool.map(sell, range(4))))
for part in (values, cursors, administration, failures, transactions):
    part()
files = gridfs.GridFS(shop)
print(files.get(files.put(b"a receipt")).read())
client.close()
