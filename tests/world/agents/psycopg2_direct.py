"""Queries and writes outside any tool, on a connection and on a pool that a tool shares."""

import os

import psycopg2
from psycopg2 import extras, pool, sql

import redrive

db = psycopg2.connect(os.environ["DATABASE_URL"])
extras.register_uuid(conn_or_curs=db)
extras.register_default_jsonb(db, loads=str)
with db, db.cursor() as cursor:
    cursor.execute("insert into refunds (cents) values (%s) returning *, now(), int4range(1, 3)", [500])
    print(cursor.fetchone(), cursor.rowcount, [column.name for column in cursor.description])
    extras.execute_values(cursor, "insert into refunds (cents) values %s", [(1,), (2,)])
    cursor.executemany("insert into refunds (cents) values (%s)", ([cents] for cents in (3, 4)))
try:
    with db, db.cursor() as cursor:
        cursor.execute("insert into refunds (cents) values (null)")
except psycopg2.errors.NotNullViolation as error:
    print(error, error.pgcode, error.diag.column_name)
query = sql.SQL("select *, %s::jsonb as note, {} as n from {}").format(
    sql.Literal(7), sql.Identifier("refunds")
)
print(query.as_string(db))
for factory in (extras.DictCursor, extras.RealDictCursor, extras.NamedTupleCursor):
    with db.cursor("streamed", cursor_factory=factory) as cursor:
        cursor.execute(query, [extras.Json({"a": 1})])
        row = cursor.fetchone()
        print(row, row.cents if isinstance(row, tuple) else row["cents"], cursor.fetchmany(2), list(cursor))
db.close()
print(isinstance(db, psycopg2.extensions.connection), db.closed)


@redrive.tool
def count(connections):
    connection = connections.getconn()
    with connection.cursor() as cursor:
        cursor.execute("select count(*) from refunds")
        (found,) = cursor.fetchone()
    connections.putconn(connection)
    return found


connections = pool.ThreadedConnectionPool(1, 2, os.environ["DATABASE_URL"])
print(count(connections), count.__wrapped__(connections))
connections.closeall()
