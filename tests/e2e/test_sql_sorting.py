"""Sorting by several numbers, which become one key, and the side of a join that is held."""

import itertools
import json
import random

import pytest

from standins.binaries import Tidemark

VALUES = {
    "long": [None, -(2**63), -1, 0, 1, 2**63 - 1],
    "real": [None, -1e300, -0.5, 0.25, 1e300],
    "flag": [None, False, True],
    "time": [None, "1969-12-31T23:59:59Z", "2026-03-04T00:00:00Z"],
}
DIRECTIONS = ["asc nulls first", "asc nulls last", "desc nulls first", "desc nulls last"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Every combination of the values, in two commits."""
    tidemark = Tidemark(tmp_path_factory.mktemp("sorting"))
    (tidemark.folder / "tidemark.toml").write_text(
        '[[table]]\nname = "a.t"\n'
        'columns = { long = "long", real = "double", flag = "boolean", time = "timestamptz" }'
    )
    rows = [dict(zip(VALUES, row, strict=True)) for row in itertools.product(*VALUES.values())]
    random.Random(1).shuffle(rows)
    for half in (rows[::2], rows[1::2]):
        tidemark("ingest", "-", stdin="".join(json.dumps(row) + "\n" for row in half))
    return tidemark, rows


def in_order(rows, keys):
    for name, direction in reversed(keys):
        present = [row for row in rows if row[name] is not None]
        present.sort(key=lambda row: row[name], reverse="desc" in direction)
        nulls = [row for row in rows if row[name] is None]
        rows = nulls + present if "first" in direction else present + nulls
    return [{name: row[name] for name, _ in keys} for row in rows]


@pytest.mark.parametrize("seed", range(12))
def test_several_keys_sort_as_each_does_in_turn(table, seed):
    (tidemark, rows), generator = table, random.Random(seed)
    names = generator.sample(list(VALUES), 2 + seed % 3)
    keys = [(name, generator.choice(DIRECTIONS)) for name in names]
    columns = ", ".join(f'"{name}"' for name in names)
    order = ", ".join(f'"{name}" {direction}' for name, direction in keys)
    query = f"select {columns} from a.t order by {order}"
    assert tidemark("sql", query) == in_order(rows, keys)
    assert ("packed(" in str(tidemark("sql", f"explain {query}"))) == (len(keys) <= 3)


def test_a_join_with_a_summary_of_the_same_table_holds_the_summary(table):
    tidemark, _ = table
    summary = '(select "long" as k, max("real") as m from a.t group by 1)'
    query = f'explain select count(*) from a.t join {summary} s on "long" = k and "real" = m'
    plan = str(tidemark("sql", query)).split("HashJoinExec")[1]
    assert plan.index("AggregateExec") < plan.index("ScanExec")


def test_a_sort_by_two_numbers_spills_what_does_not_fit(table):
    tidemark, _ = table
    thousands, ones = "select unnest(range(600)) as a", "select unnest(range(1000)) as b"
    rows = f"select 1000 * a + b as n from ({thousands}), ({ones})"
    place = "row_number() over (order by n % 1000 desc, n)"
    query = f"select count(*) as n from (select n, {place} as place from ({rows}))"
    query += " where place = (999 - n % 1000) * 600 + (n - n % 1000) / 1000 + 1"
    assert tidemark("sql", query, "--memory-mb", "16") == [{"n": 600_000}]
