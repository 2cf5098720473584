"""No value changes silently: it is in its column, in `_rescued`, or in a dead letter."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

from pyiceberg.expressions import IsNaN

from local_lake import TABLE

pytest_plugins = ["local_lake"]

ID = "f79c3e09-677c-4bbd-a479-3f349cb785e7"
# A type, a value in a record, what PyIceberg reads, and what `scan` prints.
DECLARED = [
    ("boolean", "TRUE", True, True),
    ("int", "-2147483648", -(2**31), -(2**31)),
    ("long", 2**63 - 1, 2**63 - 1, 2**63 - 1),
    ("float", 1.5, 1.5, 1.5),
    ("double", "0.1", 0.1, 0.1),
    ("decimal(9,2)", -1.5, Decimal("-1.50"), "-1.50"),
    ("decimal(18,0)", 10**17, Decimal(10**17), str(10**17)),
    ("decimal(38,10)", "-" + "9" * 28, Decimal("-" + "9" * 28), "-" + "9" * 28 + "." + "0" * 10),
    ("date", "1969-12-31", date(1969, 12, 31), "1969-12-31"),
    ("time", "23:59:59.25", time(23, 59, 59, 250000), "23:59:59.25"),
    ("timestamp", "2026-03-01 10:00:00", datetime(2026, 3, 1, 10), "2026-03-01T10:00:00"),
    (
        "timestamptz",
        "2026-03-01T12:00:00+02:00",
        datetime(2026, 3, 1, 10, tzinfo=UTC),
        "2026-03-01T10:00:00Z",
    ),
    ("string", 10, "10", "10"),
    ("uuid", ID.upper(), UUID(ID), ID),
    ("binary", "AP8=", b"\x00\xff", "AP8="),
    ("fixed(3)", "YWJj", b"abc", "YWJj"),
    ("json", {"a": [1, "b"]}, '{"a": [1, "b"]}', '{"a": [1, "b"]}'),
    ("list<date>", ["2026-03-01", None], [date(2026, 3, 1), None], ["2026-03-01", None]),
    ("list<json>", [1, {"a": "b"}], ["1", '{"a": "b"}'], ["1", '{"a": "b"}']),
    ("map<string,list<json>>", {"k": ["a"]}, [("k", ['"a"'])], {"k": ['"a"']}),
    ("map<int,string>", {"1": "a"}, [(1, "a")], {"1": "a"}),
    ("struct<n: decimal(4,1)>", {"n": 2}, {"n": Decimal("2.0")}, {"n": "2.0"}),
]


def test_every_declared_type_is_read_back(lake):
    def column(place):
        return {f"c{n}": case[place] for n, case in enumerate(DECLARED)}

    lake.configure("[table.columns]\n" + "".join(f"{c} = '{t}'\n" for c, t in column(0).items()))
    assert lake.ingest({"id": 1} | column(1), {"id": 2}) == (2, 0)
    assert lake.rows() == [{"id": 1} | column(2), {"id": 2}]
    assert lake.scan() == [{"id": 1} | column(3), {"id": 2}]


def test_whole_numbers_stay_exact_and_others_do_not_fit_a_long(lake):
    lake.ingest('{"id":1,"n":9007199254740993}')
    lake.ingest('{"id":2,"n":2.9}', '{"id":3,"n":1e19}', '{"id":4,"n":"7"}')
    assert lake.rows() == [
        {"id": 1, "n": 9007199254740993},
        {"id": 2, "_rescued": {"n": 2.9}},
        {"id": 3, "_rescued": {"n": 1e19}},
        {"id": 4, "_rescued": {"n": "7"}},
    ]


def test_a_whole_number_that_a_double_would_round_is_rescued(lake):
    lake.ingest({"id": 1, "n": 0.5}, {"id": 2, "n": 9007199254740993}, {"id": 3, "big": 2**64 + 1})
    assert lake.rows() == [
        {"id": 1, "n": 0.5},
        {"id": 2, "_rescued": {"n": 9007199254740993}},
        {"id": 3, "_rescued": {"big": 2**64 + 1}},
    ]


def test_a_number_that_does_not_fit_a_declared_column_is_a_dead_letter(lake):
    lake.configure("columns = { n = 'long', price = 'decimal(9,2)' }")
    unfit = ['{"n":2.9}', '{"n":1e19}', '{"price":0.125}', '{"price":10000000}', '{"x":NaN}']
    lake.ingest('{"id":1,"price":1.5e2}', *unfit, '{"id":2,"price":"0.10"}')
    assert [str(row["price"]) for row in lake.rows()] == ["150.00", "0.10"]
    assert [letter["data"].decode() for letter in lake.dead_letters()] == unfit


def test_digits_below_a_microsecond_keep_the_original(lake):
    lake.configure("event_time = 'at'")
    exact = "2026-03-01T10:00:00.123456789Z"
    lake.ingest({"at": exact})
    assert lake.scan() == [{"at": "2026-03-01T10:00:00.123456Z", "_rescued": {"at": exact}}]


def test_filtered_reads_find_long_strings_in_every_row_group(lake):
    low, high, widest = "a" * 70, "y" * 70 + "z", "\U0010ffff" * 20
    middle = ['{"id":0,"text":"m","wide":"m"}'] * 131_072
    lake.ingest({"id": 1, "text": high}, *middle, {"id": 2, "text": low, "wide": widest})
    table = lake.table()
    [task] = table.scan().plan_files()
    assert len(task.file.split_offsets) == 2
    for column, value, id in [("text", high, 1), ("text", low, 2), ("wide", widest, 2)]:
        assert table.scan(f"{column} == '{value}'").to_arrow()["id"].to_pylist() == [id]
        assert lake.clickhouse("id", f"{column} = '{value}'") == [{"id": id}]
    assert list(table.scan("text > 'z'").plan_files()) == []


def test_filtered_reads_find_nan_and_null(lake):
    lake.configure("columns = { x = 'double', 'box.y' = 'float' }")
    lake.ingest({"id": 1, "x": "NaN", "box": {"y": "NaN"}}, {"id": 2, "x": 5, "box": {"y": 5}})
    lake.ingest({"id": 3, "x": "NaN"})
    lake.ingest({"id": 4})
    lake.ingest({"id": 5, "x": -0.0}, {"id": 6, "x": "-Infinity"})

    def ids(where):
        return [row["id"] for row in lake.rows(where)]

    assert ids(IsNaN("x")) == [1, 3]
    assert ids("x is null") == [4]
    assert ids("x > 4") == ids("box.y == 5") == [2]
    assert ids("x < 0") == [6]
    assert ids("box.y is null") == [3, 4, 5, 6]
    assert [row.get("x") for row in lake.scan()] == ["NaN", 5, "NaN", None, 0, "-Infinity"]


def test_names_that_differ_in_case_share_a_column(lake):
    lake.ingest({"id": 1, "userId": 1})
    lake.ingest({"id": 2, "userid": 2}, {"id": 3, "userid": 4, "userId": 3}, '{"id":4,"id":5}')
    assert lake.rows() == [
        {"id": 1, "userId": 1},
        {"id": 2, "userId": 2},
        {"id": 3, "userId": 3, "_rescued": {"userid": 4}},
        {"id": 4, "_rescued": {"id": 5}},
    ]


def test_awkward_keys_lose_nothing(lake):
    plain = {"id": 1, "a.b": 1, "user-id": 2, "größe": 3, "two words": 4}
    lake.ingest(plain | {"": 5, "_rescued": 6, "_arrived_at": 7})
    lake.ingest({"id": 2, "a": {"b": 8, "c": 9}})
    expected = [
        plain | {"_rescued": {'""': 5, "_rescued": 6}},
        {"id": 2, "a": {"c": 9}, "_rescued": {"a.b": 8}},
    ]
    assert lake.rows() == lake.scan() == expected
    assert '"_arrived_at":7' in str(lake.tidemark("scan", TABLE))


def test_ids_used_as_keys_stop_at_the_cap_and_leave_room(lake):
    lake.ingest({"id": 1, "scores": {f"u{n}": n for n in range(502)}})
    lake.ingest({"id": 2, "scores": {"u0": 1, "u999": 2}, "later": True})
    first, second = lake.scan()
    assert len(first["scores"]) == 500
    assert first["_rescued"] == {"scores.u500": 500, "scores.u501": 501}
    assert second == {"id": 2, "scores": {"u0": 1}, "later": True, "_rescued": {"scores.u999": 2}}


def test_empty_values_make_no_column_until_a_value_comes(lake):
    lake.ingest({"id": 1, "a": None, "b": [], "c": {}})
    assert lake.types() == {"id": "long"}
    later = {"id": 2, "a": "x", "b": [1], "c": {"d": True}}
    lake.ingest(later)
    assert lake.rows() == [{"id": 1}, later]


def test_values_of_another_shape_are_rescued(lake):
    lake.ingest(
        {"id": 1, "mixed": [1, "a"], "thing": {"a": 1}, "price": 10},
        {"id": 2, "mixed": [2], "thing": "text", "price": 10.5},
    )
    assert lake.types()["price"] == "double"
    assert lake.rows() == [
        {"id": 1, "thing": {"a": 1}, "price": 10, "_rescued": {"mixed": [1, "a"]}},
        {"id": 2, "mixed": [2], "price": 10.5, "_rescued": {"thing": "text"}},
    ]


def test_nested_columns_grow_and_both_engines_read_old_and_new_rows(lake):
    old = {"id": 1, "user": {"name": "a"}, "items": [{"sku": "x"}], "grid": [[1], [], [2, 3]]}
    new = {
        "id": 2,
        "user": {"name": "b", "home": {"city": "Köln"}},
        "items": [{"sku": "y", "tags": ["t"]}, {"count": 2, "tags": []}],
        "grid": [[4]],
    }
    lake.ingest(old)
    lake.ingest(new)
    assert lake.scan() == lake.rows() == [old, new]
    # ClickHouse has no null struct or list: it fills them with nulls, or leaves them empty.
    old["user"]["home"], old["items"][0]["tags"] = {}, []
    assert lake.clickhouse("id, user, items, grid") == [old, new]
