"""An earlier release and this one take turns on a lake that always has rows pending.

It needs that release's binaries, so `scripts/check-upgrade` runs it, and `scripts/test` does not.
"""

import json
import os
import random
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.table import Table

from aws_pipeline import COMMIT_NOW, Pipeline
from local_lake import LocalLake, json_lines
from search_targets import TARGETS, open_target
from standins import Json
from standins.binaries import Tidemark
from standins.kinesis import FIRST_SHARD, shard_id
from standins.lambda_events import sqs_event
from standins.lambda_runtime import FunctionError
from standins.stack import LocalAws
from streams import Stream

CONFIG = """
allowed_lateness = "0s"

[[table]]
name = "DB.${kind}"
event_time = "at"
redact = { email = "hash" }

[[table]]
name = "DB.latest"
key = "user"
version = "id"

[[table]]
name = "DB.first"
dedupe = { key = "user", within = "1d" }
"""
SECRET = {"TIDEMARK_REDACT_SECRET": "a secret that is long enough to pass"}
USERS = 7
BATCH = 10
#: Back to the earlier release too, as when an update fails or old functions are still running.
RELEASES = ["earlier", "this", "earlier", "this"]


@contextmanager
def running(release: str) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        if release == "earlier":
            patch.setenv("TIDEMARK_BIN_DIR", os.environ["TIDEMARK_EARLIER_BIN_DIR"])
        yield


def records(first: int) -> list[Json]:
    now = datetime.now(UTC).isoformat()
    return [
        {"id": n, "kind": "ab"[n % 2], "user": n % USERS, "at": now, "email": "a@example.com"}
        for n in range(first, first + BATCH)
    ]


def assert_each_once(load: Callable[[str], Table], count: int) -> None:
    def column(table: str, name: str) -> list[int]:
        return sorted(load(table).scan().to_arrow()[name].to_pylist())

    assert column("a", "id") == list(range(0, count, 2))
    assert column("b", "id") == list(range(1, count, 2))
    assert column("latest", "id") == list(range(count - USERS, count))
    assert column("first", "id") == list(range(USERS))
    assert len(set(column("a", "email") + column("b", "email"))) == 1


def test_functions(aws: LocalAws, bucket: str, stream: str, database: str, tmp_path: Path) -> None:
    config = tmp_path / "tidemark.toml"
    config.write_text(CONFIG.replace("DB", database))
    sent, shard = 0, FIRST_SHARD
    for turn, release in enumerate(RELEASES):
        with running(release), Pipeline(aws, bucket, stream, config) as pipeline:
            pipeline.environment.update(SECRET)
            for commits in (True, True, False, False):
                if turn == 0 and sent == 3 * BATCH:
                    Stream(aws, stream).split()
                    shard = shard_id(1)
                for record in records(sent):
                    data = json.dumps(record)
                    pipeline.kinesis.put_record(
                        StreamName=stream, Data=data, PartitionKey="key", ExplicitHashKey="0"
                    )
                sent += BATCH
                # Each batch overlaps all that its shard has had.
                pipeline.invoke("writer", pipeline.batch(shard=shard))
                if commits:
                    report = pipeline.invoke("committer", COMMIT_NOW)
                    assert (report["failures"], report["losses"]) == ({}, [])
            pipeline.invoke("maintainer", {})
    with Pipeline(aws, bucket, stream, config) as pipeline:
        assert pipeline.invoke("committer", COMMIT_NOW)["losses"] == []
        pipeline.tidemark.run("status")
    assert_each_once(lambda name: aws.pyiceberg_catalog().load_table(f"{database}.{name}"), sent)


def run_unless_too_old(pipeline: Pipeline, function: str, event: Json) -> None:
    try:
        report = pipeline.invoke(function, event)
    except FunctionError as error:
        assert "upgrade Tidemark" in str(error)
    else:
        assert report.get("losses", []) == []


def test_both_releases_at_once_with_packs_and_workers(
    aws: LocalAws, bucket: str, stream: str, database: str, tmp_path: Path
) -> None:
    config, chance, tables = tmp_path / "tidemark.toml", random.Random(0), range(10)
    many = "".join(f"[[table]]\nname = 'DB.copy_{n}'\n" for n in tables)
    config.write_text(f"freshness = '1s'\n{CONFIG}{many}".replace("DB", database))
    sqs = aws.client("sqs")
    queue = sqs.create_queue(QueueName=f"{stream}-workers.fifo", Attributes={"FifoQueue": "true"})
    variables = SECRET | {"TIDEMARK_WORKERS_URL": queue["QueueUrl"], "TIDEMARK_DOORBELL_URL": ""}
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        old, new, worker = pipelines = [
            stack.enter_context(Pipeline(aws, bucket, stream, config)) for _ in range(3)
        ]
        for pipeline, release in zip(pipelines, ["earlier", "this", "this"], strict=True):
            pipeline.environment.update(variables)
            with running(release):
                pipeline.function("writer"), pipeline.function("committer")

        def work(ring: Future[None]) -> int:
            commits = 0
            while not ring.done():
                received = sqs.receive_message(
                    QueueUrl=queue["QueueUrl"], MessageSystemAttributeNames=["All"]
                )
                for message in received.get("Messages", []):
                    report = worker.invoke("committer", sqs_event(queue["QueueUrl"], [message]))
                    commits += len(report["commits"])
                    handle = message["ReceiptHandle"]
                    sqs.delete_message(QueueUrl=queue["QueueUrl"], ReceiptHandle=handle)
            return commits

        by_workers, turns = 0, 8
        for turn in range(turns):
            old.put(*records(turn * BATCH))
            batch = old.batch()
            # The old writer has the first batches to itself, so that both committers can read them.
            writers = [old] if turn < 4 else chance.sample([old, new], 2)
            for run in [threads.submit(run_unless_too_old, it, "writer", batch) for it in writers]:
                run.result()
            if turn == 0:
                continue
            rung = {"Records": [{"eventSource": "aws:sqs"}]}
            ring = threads.submit(run_unless_too_old, new, "committer", rung)
            rival = threads.submit(run_unless_too_old, old, "committer", COMMIT_NOW)
            by_workers += work(ring)
            ring.result(), rival.result()
        assert new.invoke("committer", COMMIT_NOW)["losses"] == []
        assert by_workers > 0
        assert any(listed["Key"].endswith(".pack") for listed in new.objects())

    def load(name: str) -> Table:
        return aws.pyiceberg_catalog().load_table(f"{database}.{name}")

    assert_each_once(load, turns * BATCH)
    for n in tables:
        ids = load(f"copy_{n}").scan().to_arrow()["id"].to_pylist()
        assert sorted(ids) == list(range(turns * BATCH))


def test_commands(tidemark: Tidemark) -> None:
    lake, sent = LocalLake(tidemark), 0
    tidemark.configure(CONFIG.replace("DB", "shop"))
    tidemark.environment.update(SECRET)
    lines = ""
    for release in RELEASES:
        with running(release):
            # The file grows, so each run is given the earlier lines again.
            lines += json_lines(*records(sent))
            (tidemark.folder / "input.jsonl").write_text(lines)
            tidemark("ingest", "input.jsonl")
            lake.write(*records(sent + BATCH), arrival=datetime.now(UTC))
            lake.commit()
            lake.write(*records(sent + 2 * BATCH), arrival=datetime.now(UTC))
            tidemark("maintain")
            sent += 3 * BATCH
    lake.commit()
    tidemark.run("status")
    assert_each_once(lambda name: lake.table(f"shop.{name}"), sent)


@pytest.mark.parametrize("name", TARGETS)
def test_an_index_answers_and_takes_the_new_layout_with_nothing_embedded(
    aws: LocalAws, tmp_path: Path, name: str
) -> None:
    config = "[[index]]\nname = 'docs'\ntable = 'TABLE'\ntext = 'text'\nfields = 'year'"
    texts = [
        "# Tides\n\nThe moon pulls.\f",
        "Tides システムリセット again and again and again and again",
    ]
    rows = pa.table({"id": ["a", "b"], "text": texts, "year": [2024, 2026]})
    with open_target(name, aws, tmp_path, config, rows) as target:
        with running("earlier"):
            assert target.tidemark("index", "sync", "docs")[0]["embedded"] == 2
        for mode in ("keyword", "vector", "hybrid"):
            assert target.keys("docs", "tide", "year=2024", mode=mode) == ["a"]
            assert target.keys("docs", "tide", "year!=2024", mode=mode) == ["b"]
        target.tidemark("index", "verify", "docs")

        assert target.tidemark("index", "sync", "docs")[0]["embedded"] == 0
        target.tidemark("index", "verify", "docs")
        assert target.keys("docs", "リセット", "year>2024") == ["b"]
        hit = target.tidemark("search", "docs", "moon")[0]["hits"][0]
        assert (hit["heading"], hit["page"]) == ("Tides", 1)


def test_documents(tidemark: Tidemark) -> None:
    (tidemark.folder / "docs").mkdir()
    (tidemark.folder / "docs/a.md").write_text("---\nteam: sales\n---\nText")
    for release in RELEASES:
        with running(release):
            tidemark("load", "docs")
            assert tidemark("load", "docs")[0]["records"] == 0
    [row] = tidemark("scan", "kb.documents")
    assert (row["path"], row["metadata"], row["text"]) == ("a.md", {"team": "sales"}, "Text")
