"""Queries and writes outside any tool."""

import os

import psycopg
from psycopg import sql
from psycopg.rows import dict_row, namedtuple_row
from psycopg.types.json import Jsonb

with psycopg.connect(os.environ["DATABASE_URL"], row_factory=dict_row) as db:
    print(db.execute("insert into refunds (cents) values (%s) returning *, now()", [500]).fetchone())
    try:
        with db.transaction():
            db.execute("insert into refunds (cents) values (null)")
    except psycopg.errors.NotNullViolation as error:
        print(error.sqlstate, error.diag.column_name)
    with db.cursor(row_factory=namedtuple_row) as cursor:
        cursor.executemany("insert into refunds (cents) values (%s)", ([cents] for cents in (1, 2)))
        table = sql.Identifier("refunds")
        cursor.execute(sql.SQL("select *, %s as note from {}").format(table), [Jsonb({"a": 1})])
        print(
            [column.name for column in cursor.description], cursor.rowcount, cursor.fetchone(), list(cursor)
        )
    print(isinstance(db, psycopg.Connection), db.closed)
