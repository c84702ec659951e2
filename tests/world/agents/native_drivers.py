"""Uses the library that its argument names, outside any tool."""

import contextlib
import os
import sys


def chromadb():
    import chromadb

    client = chromadb.PersistentClient("db", chromadb.Settings(anonymized_telemetry=False))
    with contextlib.suppress(chromadb.errors.NotFoundError):
        client.delete_collection("notes")
    notes = client.create_collection("notes", embedding_function=None)
    notes.add(["a", "b"], [[0.0, 1.0], [1.0, 0.0]], documents=["tea", "milk"])
    print(notes.id, notes.count(), notes.query([[0.1, 1.0]], n_results=1), notes.peek())


def duckdb():
    import duckdb

    print(duckdb.connect().execute("create table t (n int); select 7").fetchall())
    print(duckdb.connect("shop.duckdb").execute("create table t (n int); select 8").fetchall())


def curl_cffi():
    import curl_cffi

    print(curl_cffi.post(os.environ["MOCK_URL"] + "/pay").status_code)


globals()[sys.argv[1]]()
