"""What `[[table]]` entries make of a record: routes, transforms and redaction."""

import hmac
import re

import pyarrow.parquet

from local_lake import TABLE, json_lines

pytest_plugins = ["local_lake"]


def test_a_field_names_the_table(lake):
    lake.configure(name="shop.${kind.name}")
    kinds = ["Click", "page view", "Click", 7, "../up", None, "", {"a": 1}]
    assert lake.ingest(*({"kind": {"name": kind}} for kind in kinds)) == (5, 3)
    assert lake.row_counts() == {"shop.click": 2, "shop.page_view": 1, "shop.7": 1, "shop.___up": 1}


def test_values_that_make_one_name_get_a_table_each_for_good(lake, tidemark):
    lake.configure(name="shop.${kind}")
    kinds = ["a-b", "a_b", "A_B", "a.b"]
    warnings = tidemark.run("ingest", "-", stdin=json_lines(*({"kind": k} for k in kinds))).stderr
    assert warnings.count("both make the name shop.a_b") == 3
    lake.ingest(*({"kind": kind} for kind in reversed(kinds)))
    tables = {name: [row["kind"] for row in lake.scan(name=name)] for name in lake.row_counts()}
    assert tables["shop.a_b"] == ["a_b", "a_b"]
    assert sorted(tables.values()) == [[kind, kind] for kind in sorted(kinds)]


def test_routes_past_the_cap_wait_as_dead_letters(lake, tidemark):
    lake.configure("max_tables = 2", name="shop.t${id}")
    lake.ingest({"id": 1}, {"id": 2})
    assert lake.ingest({"id": 3}, {"id": 1}) == (1, 1)
    assert "max_tables" in lake.dead_letters()[0]["cause"]
    lake.configure("max_tables = 3", name="shop.t${id}")
    tidemark("dead-letters", "replay")
    assert lake.row_counts() == {"shop.t1": 2, "shop.t2": 1, "shop.t3": 1}


def test_every_entry_sees_every_record_and_fails_alone(lake, tidemark):
    other = "[[table]]\nname = 'shop.strict'\ncolumns = { n = 'int' }\n"
    lake.configure(other)
    assert lake.ingest({"id": 1, "n": 1}, {"id": 2, "n": 2**40}) == (3, 1)
    assert [letter["table"] for letter in lake.dead_letters()] == ["shop.strict"]
    lake.configure(other.replace("int", "long"))
    tidemark("dead-letters", "replay")
    assert (
        lake.rows() == lake.rows(name="shop.strict") == [{"id": 1, "n": 1}, {"id": 2, "n": 2**40}]
    )


def test_a_transform_gives_no_row_one_or_many(lake):
    lake.configure(
        """transform = 'select(.type != "ping") | .items[] | .total = .price * .count'"""
    )
    items = [{"id": 1, "price": 2, "count": 3}, {"id": 9007199254740993, "price": 1, "count": 1}]
    assert lake.ingest({"type": "ping"}, {"items": items}, {"items": 5}) == (2, 1)
    assert lake.rows() == [items[0] | {"total": 6}, items[1] | {"total": 1}]


def test_a_record_gives_all_its_rows_or_none(lake):
    lake.configure("transform = '.[]'\ncolumns = { id = 'int' }", name="shop.${to}")
    good, bad = '[{"to":"a","id":1}]', '[{"to":"a","id":2},{"to":"b","id":"x"}]'
    assert lake.ingest(good, bad) == (1, 1)
    assert lake.row_counts() == {"shop.a": 1}


def test_a_transform_that_never_ends_is_a_dead_letter(lake):
    lake.configure("transform = 'if .id == 1 then until(false; .) else . end'")
    assert lake.ingest({"id": 1}, {"id": 2}) == (1, 1)


REDACT = """
partition_by = ['user.email']
redact = { 'user.email' = 'hash', card = 'drop', phone = 'mask', 'friends.email' = 'hash' }
"""


def test_a_redacted_value_is_nowhere_but_in_dead_letters(lake, tidemark):
    def hashed(text):
        return hmac.new(b"key", text.encode(), "sha256").hexdigest()

    lake.configure(REDACT + "columns = { id = 'int' }")
    tidemark.environment["TIDEMARK_REDACT_SECRET"] = "key"
    records = json_lines(
        {"id": 1, "user": {"email": "SECRET1"}, "card": "SECRET2", "phone": "SECRET3"},
        {"id": 2, "friends": [{"email": "SECRET1"}, {"email": None}], "phone": ["SECRET4"]},
        {"id": 3, "USER": {"Email": {"SECRET5": 1}}, "user.email": "SECRET6", "Card": ["SECRET7"]},
        '{"id":4,"phone":"SECRET8","phone":"SECRET9","\\u0063ard":"SECRET10"}',
        {"id": "unfit", "card": "SECRET11"},
        '{"card":"SECRET12"',
    )
    result = tidemark.run("ingest", "-", stdin=records)
    first, second, *_ = lake.scan()
    assert first == {"id": 1, "user": {"email": hashed("SECRET1")}, "phone": "***"}
    assert second["friends"] == [{"email": hashed("SECRET1")}, {}]
    assert lake.row_counts() == {TABLE: 4}

    texts = [result.stdout, result.stderr]
    for path in lake.folder.rglob("*"):
        if path.is_file() and not path.is_relative_to(lake.folder / "dead-letters"):
            texts += [str(path), str(path.read_bytes())]
            if path.suffix == ".parquet":
                texts.append(str(pyarrow.parquet.ParquetFile(path).read().to_pylist()))
    texts.append(str(lake.table().inspect.files().to_pylist()))
    # The second pattern is the first in base64, as receipts hold bounds.
    assert re.findall("SECRET[0-9]+|U0VDUkVU", "".join(texts)) == []


def test_redacting_by_hash_needs_the_secret(lake, tidemark):
    lake.configure(REDACT)
    assert "TIDEMARK_REDACT_SECRET" in tidemark.run("ingest", "-", stdin="{}", status=2).stderr
