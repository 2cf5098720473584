"""Other engines prune by our partition values, so a wrong one hides rows."""

import re
from datetime import date
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pyarrow.parquet
import pytest
from pyiceberg.expressions import EqualTo, IsNull
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import NestedField, StringType, UUIDType

from local_lake import TABLE, json_lines

pytest_plugins = ["local_lake"]

UUIDS = ["f79c3e09-677c-4bbd-a479-3f349cb785e7", "00000000-0000-0000-0000-000000000001"]
SPLITS = ["{}", "bucket(7, {})", "truncate(2, {})"]
TIMES = ["{}", "bucket(7, {})", "year({})", "month({})", "day({})"]
# A type, its transforms, and values as a record has them and as a filter does.
CASES = [
    ("boolean", ["{}"], {True: True, False: False}),
    ("int", SPLITS, {-1: -1, 34: 34}),
    ("long", SPLITS, {-3: -3, 2**40 + 1: 2**40 + 1}),
    ("float", ["{}"], {-1.5: -1.5, 0.25: 0.25}),
    ("double", ["{}"], {-1.5: -1.5, 0.25: 0.25}),
    ("decimal(9,2)", SPLITS, {v: Decimal(v) for v in ["-0.01", "14.21", "1.28", "0.00"]}),
    ("decimal(38,2)", SPLITS, {v: Decimal(v) for v in ["-1.29", "1" * 25 + ".01"]}),
    ("string", SPLITS, {v: v for v in ["größe", "😀😀😀", ""]}),
    ("uuid", ["bucket(7, {})"], {v: UUID(v) for v in UUIDS}),
    ("binary", SPLITS, {"AP8B": b"\x00\xff\x01", "/w==": b"\xff"}),
    ("fixed(3)", SPLITS[:2], {"AP8B": b"\x00\xff\x01", "YWJj": b"abc"}),
    ("time", SPLITS[:2], {v: v for v in ["00:00:00", "22:31:08.500000"]}),
    ("date", TIMES, {v: v for v in ["1969-12-31", "2026-03-01"]}),
    (
        "timestamp",
        [*TIMES, "hour({})"],
        {v: v for v in ["1969-12-31T23:59:59.500000", "2026-03-01T10:00:00"]},
    ),
    (
        "timestamptz",
        [*TIMES, "hour({})"],
        {v: v for v in ["1969-12-31T23:59:59.500000+00:00", "2026-03-01T00:30:00+01:00"]},
    ),
]


@pytest.mark.parametrize(("type", "transforms", "values"), CASES, ids=[case[0] for case in CASES])
def test_each_transform_gives_the_partition_that_pyiceberg_expects(lake, type, transforms, values):
    columns = {f"c{n}": transform for n, transform in enumerate(transforms)}
    partitions = [transform.format(column) for column, transform in columns.items()]
    declared = "".join(f"{column} = '{type}'\n" for column in columns)
    lake.configure(f"partition_by = {partitions}\n[table.columns]\n{declared}")
    records = [{"id": id} | dict.fromkeys(columns, v) for id, v in enumerate([None, *values])]
    assert lake.ingest(*records) == (len(records), 0)

    table = lake.table()
    assert len(table.spec().fields) == len(columns)
    for task in table.scan().plan_files():
        assert task.file.record_count == 1
    for id, value in enumerate([None, *values.values()]):
        filters = [IsNull(c) if value is None else EqualTo(c, value) for c in columns]
        where = filters[0]
        for other in filters[1:]:
            where &= other
        [task] = table.scan(where).plan_files()
        assert ids_in(task) == [id]
    # ClickHouse cannot truncate a decimal of more than 18 digits.
    if type != "decimal(38,2)":
        assert lake.clickhouse("id") == [{"id": id} for id in range(len(records))]

    # This reads the manifest, and writes its entries into another.
    lake.alter("retype", "id", "int")
    partitions = [
        sorted(str(task.file.partition) for task in t.scan().plan_files())
        for t in (table, lake.table())
    ]
    assert partitions[0] == partitions[1]
    assert [row["id"] for row in lake.scan()] == list(range(len(records)))


def ids_in(task):
    path = task.file.file_path.removeprefix("file://")
    return pyarrow.parquet.ParquetFile(path).read(["id"])["id"].to_pylist()


def test_the_last_second_before_1970_is_on_day_minus_one(lake):
    lake.configure("partition_by = ['day(at)']")
    lake.ingest({"id": 1, "at": "1969-12-31T23:59:59.5Z"}, {"id": 2, "at": "1970-01-01T00:00:00Z"})
    partitions = lake.table().inspect.partitions()["partition"].to_pylist()
    assert sorted(p["at_day"] for p in partitions) == [date(1969, 12, 31), date(1970, 1, 1)]
    assert lake.clickhouse("id", "at < '1970-01-01 00:00:00'") == [{"id": 1}]


@pytest.mark.parametrize("column", ["kind", "user-id", "größe", "2nd"])
def test_awkward_values_and_names_give_safe_paths_and_readable_manifests(lake, column):
    values = ["a/b c%", "..", "", "null", "x" * 300, None]
    lake.configure(f"partition_by = ['{column}']")
    lake.ingest(*({"id": id, column: value} for id, value in enumerate(values)))
    data = lake.folder / "tables/shop/events/data"
    for id, value in enumerate(values):
        where = IsNull(column) if value is None else EqualTo(column, value)
        [task] = lake.table().scan(where).plan_files()
        assert ids_in(task) == [id]
        path = Path(task.file.file_path.removeprefix("file://")).relative_to(data)
        assert re.fullmatch(r"\w+=[\w-]*/[\w-]+\.parquet", str(path), re.ASCII)
    assert lake.clickhouse("id", f"`{column}` = 'a/b c%'") == [{"id": 0}]


@pytest.mark.parametrize(("name", "type"), [("user-id", StringType()), ("user", UUIDType())])
def test_another_engines_partition_that_we_cannot_write_is_refused(lake, tidemark, name, type):
    catalog = lake.catalog()
    catalog.create_namespace("shop")
    spec = PartitionSpec(PartitionField(1, 1000, IdentityTransform(), name))
    table = catalog.create_table(TABLE, Schema(NestedField(1, name, type)), partition_spec=spec)
    record = {name: UUIDS[0]}
    assert name in tidemark.run("ingest", "-", stdin=json_lines(record), status=2).stderr
    assert lake.table().metadata_location == table.metadata_location

    if name == "user":
        lake.configure("partition_by = ['bucket(4, user)']")
    else:
        table.update_spec().rename_field(name, "user_id").commit()
    lake.ingest(record)
    assert lake.scan() == [record]
    assert len(lake.rows()) == 1


def test_a_changed_partition_by_evolves_the_spec_with_no_rewrite(lake):
    specs = ["['day(at)']", "['hour(at)', 'user.id']", "[]", "['day(at)']"]
    files = set()
    for id, spec in enumerate(specs):
        lake.configure(f"event_time = 'at'\npartition_by = {spec}")
        lake.write({"id": id, "at": f"2026-03-01T1{id}:00:00Z", "user": {"id": id % 2}})
        if id % 2:
            lake.commit()
            before, files = (
                files,
                {task.file.file_path for task in lake.table().scan().plan_files()},
            )
            assert before < files
    table = lake.table()
    assert sorted((ids_in(t), t.file.spec_id) for t in table.scan().plan_files()) == [
        ([0], 0),
        ([1], 1),
        ([2], 2),
        ([3], 0),
    ]
    ids = {(f.name, f.field_id) for spec in table.specs().values() for f in spec.fields}
    assert ids == {("at_day", 1000), ("at_hour", 1001), ("user_id", 1002)}
    assert [row["id"] for row in lake.rows("user.id == 1")] == [1, 3]
    assert lake.clickhouse("id", "at >= '2026-03-01 11:00:00'") == [{"id": n} for n in (1, 2, 3)]


def test_a_partition_applies_once_its_field_appears(lake):
    lake.configure("partition_by = ['region']")
    lake.ingest({"id": 1})
    lake.ingest({"id": 2, "region": "eu"}, {"id": 3, "region": "us"})
    assert [field.name for field in lake.table().spec().fields] == ["region"]
    assert lake.rows("region == 'eu'") == [{"id": 2, "region": "eu"}]


def test_a_partition_that_its_column_does_not_allow_warns_until_a_retype(lake, tidemark):
    lake.ingest({"id": 1, "at": "2026-03-01"})
    lake.configure("partition_by = ['day(at)']")
    assert "retype" in tidemark.run("ingest", "-", stdin='{"id":2}').stderr
    lake.alter("retype", "at", "date")
    assert tidemark.run("ingest", "-", stdin='{"id":3,"at":"2026-03-02"}').stderr == ""
    assert [field.name for field in lake.table().spec().fields] == ["at_day"]


def test_a_null_struct_has_a_null_partition(lake):
    lake.configure("partition_by = ['user.id']")
    lake.ingest({"id": 1, "user": {"id": 0}}, {"id": 2}, {"id": 3, "user": "text"})
    tasks = lake.table().scan().plan_files()
    assert {task.file.partition[0]: ids_in(task) for task in tasks} == {0: [1], None: [2, 3]}


def test_sort_by_orders_each_file_and_is_declared(lake):
    lake.configure("sort_by = ['user.name', 'n']")
    keys = [("b", 2), ("a", 9), (None, 5), ("b", 1), ("a", 9)]
    lake.ingest(*({"id": id, "user": {"name": k}, "n": n} for id, (k, n) in enumerate(keys)))
    table = lake.table()
    [task] = table.scan().plan_files()
    assert ids_in(task) == [2, 1, 4, 3, 0]
    order = table.sort_order()
    assert [table.schema().find_column_name(f.source_id) for f in order.fields] == [
        "user.name",
        "n",
    ]
    assert task.file.sort_order_id == order.order_id
