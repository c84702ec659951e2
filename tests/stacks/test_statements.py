"""What the text of a statement shows. One that is plain may be sent before it is on disk, and sent again."""

import pytest

from redrive.adapters.databases import sql

PLAIN = [
    "SELECT t.id, count(*) AS n \nFROM t \nWHERE t.id IN (%(id_1)s::INTEGER) AND (a @> $1 OR lower(b) = ?)",
    "with recent as (select max(at) from t) select cast(x as numeric(8, 2)) / (1 + 2) from recent",
    "INSERT INTO shop.orders (id, cents) VALUES (1, 2) ON CONFLICT (id) DO NOTHING",
    "create table t (n int)",
    "ROLLBACK TO SAVEPOINT sa_savepoint_1",
]
NOT_PLAIN = [
    "select charge()",
    "select charge (1)",
    "select count(charge(1))",
    "select billing.count(1)",
    "select billing . count(1)",
    'select "billing".count(1)',
    'select "count"(1)',
    "select `charge`(1)",
    "select charge/**/(1)",
    "select charge -- why\n(1)",
    "select next value for ids",
    "select @total := 1",
    "select 1; select 2",
    "select *\ninto\ntemp kept from t",
    "update t set n = pg_advisory_lock(1)",
    "create temporary table t (n int)",
    "set search_path to billing",
    "rollback",
    "commit",
]


@pytest.mark.parametrize("text", PLAIN + NOT_PLAIN)
def test_only_what_calls_known_functions_and_leaves_nothing_behind_is_plain(text):
    assert sql.examine(text).is_plain == (text in PLAIN)
