"""`tidemark drain` on the local Kinesis, with PyIceberg as the reader."""

import base64
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from aws_pipeline import COMMIT_NOW, Pipeline
from standins.binaries import Tidemark
from standins.kinesis import shard_id
from standins.process import wait_until
from standins.sql_catalog import sql_catalog
from streams import HIGH, LONG_AGO, LOW, Stream, following

CONFIG = """
freshness = "2s"
allowed_lateness = "1s"

[[table]]
name = "{table}"
event_time = "at"
"""
TABLE = "shop.orders"


@pytest.fixture
def orders(aws, stream):
    return Stream(aws, stream)


@pytest.fixture
def tidemark(aws, tmp_path):
    (tmp_path / "tidemark.toml").write_text(CONFIG.format(table=TABLE))
    return Tidemark(tmp_path, aws.environment())


def drain(tidemark, stream, *more):
    [outcome] = tidemark("drain", "--stream", stream.name, *more)
    return outcome["records"], outcome["rows"], outcome["dead_letters"]


def load(tidemark):
    return sql_catalog(tidemark.folder).load_table(TABLE)


def ids(table, snapshot_id=None):
    return sorted(table.scan(snapshot_id=snapshot_id).to_arrow()["id"].to_pylist())


def watermark(table):
    return datetime.fromisoformat(table.current_snapshot().summary["tidemark.watermark"])


def wait_for_rows(tidemark, count):
    def rows():
        return sum(table["rows"] for table in tidemark("tables"))

    wait_until(lambda: rows() >= count, f"{count} rows")


def test_a_run_catches_up_and_the_next_adds_only_what_is_new(tidemark, orders):
    orders.put(range(300))
    orders.kinesis.put_record(StreamName=orders.name, Data=b"not JSON", PartitionKey="key")
    assert drain(tidemark, orders) == (301, 300, 1)
    assert drain(tidemark, orders) == (0, 0, 0)
    assert ids(load(tidemark)) == list(range(300))

    orders.put([300])
    assert drain(tidemark, orders) == (1, 1, 0)
    assert ids(load(tidemark)) == list(range(301))
    [letter] = tidemark("dead-letters", "list")
    assert base64.b64decode(letter["data_base64"]) == b"not JSON"


def test_an_empty_stream_makes_no_table(tidemark, orders):
    assert drain(tidemark, orders) == (0, 0, 0)
    assert tidemark("tables") == []


@pytest.mark.parametrize("flags", [[], ["--follow"]])
def test_a_missing_stream_is_a_bad_command(tidemark, flags):
    refusal = tidemark.run("drain", "--stream", "missing", *flags, status=2)
    assert 'there is no stream "missing"' in refusal.stderr


def test_a_run_ends_while_the_stream_stays_busy(tidemark, orders):
    orders.put(range(200))
    sent = 200
    with ThreadPoolExecutor() as pool:
        run = pool.submit(drain, tidemark, orders)
        while not run.done() and sent < 60_000:
            orders.put(range(sent, sent + 200))
            sent += 200
            time.sleep(0.1)
        assert run.done()

    _, rows, _ = run.result()
    assert rows >= 200
    assert ids(load(tidemark)) == list(range(rows))


@pytest.mark.parametrize("drains_between", [False, True])
def test_records_on_every_side_of_a_split_and_a_merge_arrive_once(tidemark, orders, drains_between):
    orders.put([0, 1])
    orders.split()
    orders.put([2], LOW)
    if drains_between:
        assert drain(tidemark, orders) == (3, 3, 0)
        assert ids(load(tidemark)) == [0, 1, 2]
    orders.put([3], HIGH)
    orders.merge(shard_id(1), shard_id(2))
    orders.put([4, 5])

    drain(tidemark, orders)
    assert ids(load(tidemark)) == list(range(6))
    assert drain(tidemark, orders) == (0, 0, 0)


def test_following_goes_on_through_a_split_and_a_merge(tidemark, orders):
    orders.put([0])
    with following(tidemark, orders):
        wait_for_rows(tidemark, 1)
        orders.split()
        orders.put([1], LOW)
        orders.put([2], HIGH)
        orders.merge(shard_id(1), shard_id(2))
        orders.put([3])
        wait_for_rows(tidemark, 4)
    assert ids(load(tidemark)) == [0, 1, 2, 3]


def test_a_stream_made_again_under_its_name_is_read_from_its_start(tidemark, orders):
    orders.put([0, 1, 2])
    drain(tidemark, orders)
    orders.delete()
    orders.create()
    orders.put([3, 4])

    assert drain(tidemark, orders) == (2, 2, 0)
    assert drain(tidemark, orders) == (0, 0, 0)
    assert ids(load(tidemark)) == [0, 1, 2, 3, 4]


def test_following_outlasts_a_stream_that_is_made_again(tidemark, orders):
    orders.put([0, 1])
    with following(tidemark, orders) as log:
        wait_for_rows(tidemark, 2)
        orders.delete()
        wait_until(lambda: "trying again" in log.read_text(), "the stream to be missed")
        orders.create()
        orders.put([2, 3])
        wait_for_rows(tidemark, 4)
    assert drain(tidemark, orders) == (0, 0, 0)
    assert ids(load(tidemark)) == [0, 1, 2, 3]


def test_a_log_gets_a_progress_line_only_when_the_count_has_changed(tidemark, orders):
    orders.put([0])
    with following(tidemark, orders) as log:
        wait_until(lambda: "draining: 1 " in log.read_text(), "the first line")
        # Long enough for another line to be due.
        time.sleep(6)
        orders.put([1])
        wait_until(lambda: "draining: 2 " in log.read_text(), "the second line")
    lines = [line for line in log.read_text().splitlines() if "draining" in line]
    assert lines == ["draining: 1 records", "draining: 2 records"]


def test_an_idle_shard_does_not_hold_the_watermark(aws, tidemark, unique_name):
    orders = Stream(aws, unique_name)
    orders.create(shards=2)
    orders.put([0], LOW)
    drain(tidemark, orders)
    assert watermark(load(tidemark)) >= LONG_AGO - timedelta(seconds=1)


def test_a_quiet_stream_gets_one_closing_snapshot_that_as_of_waits_for(tidemark, orders):
    last_event = datetime.now(UTC)
    orders.put([0, 1, 2], at=last_event)
    with following(tidemark, orders):
        [closing] = tidemark("as-of", TABLE, last_event.isoformat(), "--wait", "2m")

    table, closing_id = load(tidemark), int(closing["snapshot_id"])
    assert ids(table, closing_id) == [0, 1, 2]
    assert last_event <= datetime.fromisoformat(closing["watermark"]) < datetime.now(UTC)
    # A heartbeat is due if the test runs across the full hour.
    heartbeats = int(datetime.now(UTC).hour != (last_event - timedelta(seconds=10)).hour)
    assert len(table.snapshots()) <= 2 + heartbeats
    assert tidemark.run("as-of", TABLE, "2099-01-01T00:00:00Z", status=3).stdout == ""


def append_with_pyiceberg(table, number):
    rows = [{"id": number, "at": LONG_AGO}]
    table.append(pa.Table.from_pylist(rows, schema=table.schema().as_arrow()))


def test_another_engine_may_append_between_our_commits(tidemark, orders):
    orders.put([0, 1])
    drain(tidemark, orders)
    append_with_pyiceberg(load(tidemark), -1)
    orders.put([2])

    assert drain(tidemark, orders) == (1, 1, 0)
    assert ids(load(tidemark)) == [-1, 0, 1, 2]


def test_nothing_repeats_after_another_engine_expires_all_our_snapshots(tidemark, orders):
    orders.put([0, 1])
    drain(tidemark, orders)
    table = load(tidemark)
    before, ours = watermark(table), [snapshot.snapshot_id for snapshot in table.snapshots()]
    append_with_pyiceberg(table, -1)
    table.maintenance.expire_snapshots().by_ids(ours).commit()
    [theirs] = load(tidemark).snapshots()
    assert theirs.snapshot_id not in ours
    # Without the ledger, only the table can say which receipts it has had.
    [ledger] = tidemark.folder.glob("lake/_tidemark/*/ledger.json")
    ledger.unlink()

    assert drain(tidemark, orders) == (0, 0, 0)
    assert ids(load(tidemark)) == [-1, 0, 1]
    assert watermark(load(tidemark)) >= before
    orders.put([2])
    drain(tidemark, orders)
    assert ids(load(tidemark)) == [-1, 0, 1, 2]


def test_a_table_flag_may_not_take_records_from_a_table_that_the_stream_feeds(tidemark, orders):
    orders.put([0])
    drain(tidemark, orders)
    orders.put([1])

    refusal = tidemark.run("drain", "--stream", orders.name, "--table", "shop.peek", status=2)
    assert TABLE in refusal.stderr
    assert drain(tidemark, orders, "--table", TABLE) == (1, 1, 0)
    assert ids(load(tidemark)) == [0, 1]


def test_records_that_the_writer_function_also_gets_arrive_once(
    aws, bucket, database, orders, tmp_path
):
    name, config = f"{database}.orders", tmp_path / "tidemark.toml"
    config.write_text(CONFIG.format(table=name))

    with Pipeline(aws, bucket, orders.name, config) as deployed:
        orders.put(range(6))
        assert deployed.invoke("writer", deployed.batch(0, 4))["rows"] == 4
        assert drain(deployed.tidemark, orders) == (2, 2, 0)
        assert deployed.invoke("writer", deployed.batch(4, 6))["rows"] == 0

        with following(deployed.tidemark, orders):
            for first in range(6, 54, 6):
                orders.put(range(first, first + 6))
                deployed.invoke("writer", deployed.batch(first, first + 3))
                deployed.invoke("committer", COMMIT_NOW)
                deployed.invoke("writer", deployed.batch(first + 3, first + 6))

    assert ids(aws.pyiceberg_catalog().load_table(name)) == list(range(54))


def test_the_summary_names_a_snapshot_that_was_committed_before_the_end(tidemark, orders):
    tidemark.configure(CONFIG.format(table=TABLE).replace('"1s"', '"1h"'))
    orders.put(range(3))
    with following(tidemark, orders) as log:
        wait_until(lambda: (tidemark.folder / "lake/catalog.db").exists(), "the lake")
        wait_for_rows(tidemark, 3)
    assert f"{TABLE}: snapshot {load(tidemark).current_snapshot().snapshot_id}," in log.read_text()
