"""Grouping by text, which is read as views where the query does nothing else with it."""

import json
import random

import duckdb
import pytest

from standins.binaries import Tidemark

TEXTS = [None, "", "a", "twelve bytes", "thirteen byte", "thirteen bytf", "größer als zwölf Bytes"]
VIEWED = {
    "select kind, count(*) n, sum(amount) s from {} group by 1": {"kind"},
    "select kind, later, amount, count(*) n from {} group by 1, 2, 3": {"kind", "later"},
    "select distinct kind, later from {}": {"kind", "later"},
    "select distinct kind as k, later from {}": set(),
    "select kind, max(later) m from {} where amount > 3 group by 1": {"kind"},
    "select kind, later, count(*) n from {} where later >= 't' group by 1, 2": {"kind"},
    "select kind, count(*) n from {} where amount = 3 group by amount, kind": {"kind"},
    "select count(distinct kind) n from {}": {"kind"},
    "select kind, max(kind) m from {} group by 1": set(),
    "select kind, upper(kind) = kind u from {} group by 1, 2": {"kind"},
    "select kind, kind < later u from {} group by 1, 2": set(),
    "select kind, count(*) filter (where kind > 'a') n from {} group by 1": set(),
    "select kind, later, count(*) n from {} group by rollup (kind, later)": set(),
    "select id, count(*) n from {} group by 1": set(),
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Two commits. The first one's file lacks a column."""
    tidemark, generator = Tidemark(tmp_path_factory.mktemp("grouping")), random.Random(1)
    tidemark.configure('[[table]]\nname = "a.t"\ncolumns = { id = "uuid" }')
    for texts in (["kind"], ["kind", "later"]):
        rows = [
            {"amount": generator.randrange(9), "id": f"{n % 3:08}-0000-0000-0000-{0:012}"}
            | {name: generator.choice(TEXTS) for name in texts}
            for n in range(500)
        ]
        lines = "".join(json.dumps(row) + "\n" for row in rows)
        tidemark("ingest", "-", stdin=lines)
        (tidemark.folder / f"{len(texts)}.jsonl").write_text(lines)
    return tidemark


@pytest.mark.parametrize(("query", "viewed"), VIEWED.items())
def test_groups_are_duckdbs(table, query, viewed):
    columns = "{amount: 'bigint', id: 'text', kind: 'text', later: 'text'}"
    sent = f"read_json('{table.folder}/*.jsonl', columns = {columns})"
    ours = [tuple(row.values()) for row in table("sql", query.format("a.t"))]
    assert sorted(ours, key=str) == sorted(duckdb.sql(query.format(sent)).fetchall(), key=str)
    plan = str(table("sql", f"explain {query.format('a.t')}"))
    assert {name for name in ("id", "kind", "later") if f"view={name}" in plan} == viewed


def test_groups_of_text_spill_what_does_not_fit(tmp_path):
    tidemark, count = Tidemark(tmp_path), 150_000
    lines = (json.dumps({"text": f"{n * 7919 % count:0100}"}) + "\n" for n in range(2 * count))
    tidemark("ingest", "-", "--table", "a.t", stdin="".join(lines))
    groups = "select text, count(*) n from a.t group by 1"
    query = f"select count(*) groups, min(n) least, max(n) most from ({groups})"
    assert tidemark("sql", query, "--memory-mb", 16) == [{"groups": count, "least": 2, "most": 2}]
