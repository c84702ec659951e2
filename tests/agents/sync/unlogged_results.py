"""What cannot be logged is printed, tested and passed on all the same, and the rest goes on. [warns]"""

import threading

import kit

import redrive


class Table:
    def __init__(self, name):
        self.name = name

    def __repr__(self):
        return f"<{type(self).__name__} {self.name!r}>"

    def __str__(self):
        return self.name.upper()


@redrive.tool
def connect():
    kit.touch()
    return {"table": Table("orders"), "lock": threading.Lock(), "rows": 2}


@redrive.tool
def count(table, connection):
    with connection["lock"]:
        return len(table.name)


connection = connect()
table = connection["table"]
print(table, [table], f"{table}", connection["rows"])
print(bool(table), isinstance(table, Table), type(table).__name__, callable(table), table in {table})
print(count(table, connection), kit.pay(5))
