"""A database in memory is the agent's own state, so a replay builds it again. [erratic]"""

import sqlite3
import time

from kit import lookup

db = sqlite3.connect(":memory:")
db.execute("create table seen (what, at default current_timestamp, id default (hex(randomblob(8))))")
db.execute("create index by_day on seen (date(at))")
db.executemany("insert into seen (what) values (?)", [[lookup(name)] for name in "ab"])
print(db.execute("select * from seen").fetchall(), type(db))
print(db.execute("select random(), julianday(), strftime('%f', 'now'), time('now', 'utc')").fetchall())
assert db.execute("select date('2026-01-31', '+1 day'), date(null)").fetchone() == ("2026-02-01", None)
db.create_function("nap", 0, lambda: time.sleep(0.005) or "now")
first, later = db.execute("select julianday('now'), julianday(nap())").fetchone()
assert first == later < db.execute("select julianday('now')").fetchone()[0]
