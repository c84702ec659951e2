"""Errors come back as the same class, with their attributes and cause."""

import json

import kit

import redrive


class Declined(Exception):
    def __init__(self, code, *, retry):
        super().__init__(f"declined: {code}")
        self.retry = retry


@redrive.tool
def charge():
    kit.touch()
    try:
        json.loads("{")
    except ValueError as error:
        raise Declined(51, retry=True) from error


@redrive.tool(effect="read")
def query():
    import sqlite3

    sqlite3.connect(":memory:").execute("select * from nothing")


try:
    charge()
except Declined as error:
    print(error, error.retry, repr(error.__cause__))
try:
    query()
except Exception as error:
    print(type(error), error)
