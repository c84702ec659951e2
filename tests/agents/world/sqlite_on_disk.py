"""Queries outside any tool, on a connection that a tool shares. [edit ("bob", 7) -> ("bob", 70)]"""

import os
import sqlite3

from kit import touch

import redrive

db = sqlite3.connect("shop.db")
db.row_factory = sqlite3.Row
db.create_function("twice", 1, lambda cents: 2 * cents)


@redrive.tool
def refund(name):
    touch()
    with db:
        return db.execute("update orders set cents = 0 where name = ? returning id", [name]).fetchone()["id"]


db.executescript("create table orders (id integer primary key, name unique, cents)")
with db:
    cursor = db.execute("insert into orders (name, cents) values (?, ?)", ("bob", 7))
    print(cursor.lastrowid, cursor.rowcount, db.in_transaction)
    db.executemany("insert into orders (name, cents) values (?, 5)", ([f"n{n}"] for n in range(250)))
print(refund("n1"), db.total_changes)
try:
    with db:
        db.execute("insert into orders (name) values ('bob')")
except sqlite3.IntegrityError as error:
    print(error, error.sqlite_errorname)
cursor = db.cursor().execute("select name, twice(cents) as double from orders")
print(cursor.description, dict(next(cursor)), len(cursor.fetchmany(3)), sum(row["double"] for row in cursor))
print(cursor.fetchone(), len(list(db.iterdump())))
db.close()
os.remove("shop.db")
