"""A database in memory is the agent's own state, so a replay builds it again. [varies]"""

import sqlite3

from kit import lookup

db = sqlite3.connect(":memory:")
db.execute("create table seen (what)")
db.executemany("insert into seen values (?)", [[lookup(name)] for name in "ab"])
print(db.execute("select * from seen").fetchall(), type(db))
