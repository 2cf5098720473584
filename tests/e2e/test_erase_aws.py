"""`erase` on an s3:// lake with Glue: beside the functions, and killed between its writes."""

import hashlib
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from subprocess import PIPE

import pytest

from aws_pipeline import COMMIT_NOW, Pipeline
from erasing import MARK, TRACES, USER, counts
from lake_bytes import bucket_objects, places, unmatched
from standins.process import wait_until
from watched_s3 import WatchedS3

pytest_plugins = ["glue_lake"]

MOST_RECORDS = 200
CONFIG = """
freshness = "1s"

[[table]]
name = "{name}.visits"
partition_by = "bucket(2, user)"

[[table]]
name = "{name}.users"
key = "user"

[[view]]
name = "{name}.totals"
sql = "select user as who, count(*) as n from {name}.visits group by user"

[[index]]
name = "{name}"
table = "{name}.visits"
text = "text"
fields = "user"
"""


def visit(number, user):
    return {"id": number, "user": user, "text": f"visit by {user}"}


class Contents:
    """A lake's bucket and Glue database, as other programs see them."""

    def __init__(self, aws, name):
        self.name, self.catalog = name, aws.pyiceberg_catalog()
        self.s3, self.glue = aws.client("s3"), self.catalog.glue

    def column(self, table, field):
        rows = self.catalog.load_table(f"{self.name}.{table}").scan().to_arrow()
        return sorted(rows[field].to_pylist())

    def traces(self, *more):
        pages = self.glue.get_paginator("get_tables").paginate(DatabaseName=self.name)
        objects = bucket_objects(self.s3, self.name) | {"Glue": str(list(pages)).encode()}
        return places(objects, *TRACES, *more)


@pytest.fixture
def contents(aws, glue_lake):
    return Contents(aws, glue_lake.name)


class Traffic:
    """Other people's records, and the functions at work on them."""

    def __init__(self, pipeline):
        self.pipeline, self.sent, self.is_over = pipeline, [], threading.Event()

    def write(self):
        # It ends by itself, so that a command which waits for a pause fails the test.
        for number in range(100, 100 + MOST_RECORDS):
            if self.is_over.wait(1):
                return
            self.pipeline.put(visit(number, f"u{number % 3}"))
            self.sent.append(number)
            self.pipeline.invoke("writer", self.pipeline.batch(start=-10))

    def call(self, function, pause):
        while not self.is_over.wait(pause):
            self.pipeline.invoke(function, COMMIT_NOW)


def test_she_goes_beside_the_functions_under_live_traffic(glue_lake, aws, contents):
    name, config = glue_lake.name, glue_lake.tidemark.folder / "tidemark.toml"
    config.write_text(CONFIG.format(name=name))
    text = visit(0, USER)["text"].encode()
    embedded = hashlib.sha256(len(text).to_bytes(8, "little") + text).digest()[:16]
    with Pipeline(aws, name, name, config) as pipeline:
        pipeline.start_search()
        pipeline.put(visit(1, "u1"), visit(2, USER), f"{USER} is not JSON".encode())
        pipeline.invoke("writer", pipeline.batch())
        for function in ("committer", "views", "indexer", "maintainer"):
            pipeline.invoke(function, COMMIT_NOW)
        # One of her records is pending, and one is still unread.
        pipeline.put(visit(3, USER))
        pipeline.invoke("writer", pipeline.batch())
        pipeline.put(visit(4, USER), visit(5, "u2"))
        patterns = [f"tables/*/{table}/data/*" for table in ("visits", "users", "totals")]
        patterns += [
            "*/receipts/*.json raw base64 parquet",
            "dead-letters/*",
            "indexes/embeddings/*",
        ]
        assert unmatched(patterns, contents.traces(embedded)) == []
        assert MARK in str(pipeline.collection.documents())

        traffic = Traffic(pipeline)
        with ThreadPoolExecutor(5) as pool:
            pauses = {"committer": 1.5, "views": 3, "indexer": 3, "maintainer": 4}
            work = [pool.submit(traffic.call, *it) for it in pauses.items()]
            work.append(pool.submit(traffic.write))
            try:
                wait_until(lambda: len(traffic.sent) > 2, "traffic")
                sent_before = len(traffic.sent)
                result = pipeline.tidemark.run("erase", f"user={USER}", "--json", status=1)
                assert sent_before < len(traffic.sent) < MOST_RECORDS
            finally:
                traffic.is_over.set()
            for each in work:
                each.result()
        findings = [json.loads(line) for line in result.stdout.splitlines()]
        left = counts(findings, "left")
        assert left.pop(f"stream {name}") == 1
        # A compaction or a commit that lost to the erasure leaves files too young to delete.
        assert all(place.endswith(", uncommitted files") for place in left), findings
        assert MARK not in result.stdout + result.stderr

        pipeline.invoke("writer", pipeline.batch())
        for function in ("committer", "views", "indexer"):
            pipeline.invoke(function, COMMIT_NOW)
        files = {place.split()[0] for place in contents.traces(embedded)}
        assert len(files) == sum(left.values()), files
        assert all(file.endswith(".parquet") for file in files)
        others = [1, 5, *traffic.sent]
        assert contents.column("visits", "id") == others
        assert contents.column("users", "user") == ["u0", "u1", "u2"]
        assert sum(contents.column("totals", "n")) == len(others)
        documents = [it for it in pipeline.collection.documents() if "visit by" in str(it)]
        assert len(documents) == len(others) and MARK not in str(documents)
        pipeline.tidemark("status")


def test_a_dry_run_writes_nothing_and_the_stream_and_bucket_versions_are_named(glue_lake, contents):
    name, s3 = glue_lake.name, contents.s3
    glue_lake.ingest(visit(1, "ann"), visit(2, "bob"))
    assert counts(glue_lake.tidemark("erase", "user=bob")) == {glue_lake.table: 1}

    s3.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    glue_lake.write(visit(3, USER))
    untouched = s3.list_object_versions(Bucket=name)
    planned = glue_lake.tidemark("erase", f"user={USER}", "--dry-run")
    after = s3.list_object_versions(Bucket=name)
    assert after["Versions"] == untouched["Versions"] and "DeleteMarkers" not in after
    findings = glue_lake.tidemark("erase", f"user={USER}", status=1)
    left = {f"stream {name}": 1, "bucket versions": 1}
    assert counts(findings, "left") == counts(planned, "left") == left
    assert contents.traces() == set()


def test_a_broken_table_of_someone_else_is_named_and_does_not_stop_it(glue_lake, aws):
    name, glue = glue_lake.name, aws.client("glue")
    glue_lake.ingest(visit(1, "ann"), visit(2, "bob"))

    def register(table, bucket):
        pointer = {"table_type": "ICEBERG", "metadata_location": f"s3://{bucket}/1.metadata.json"}
        glue.create_table(DatabaseName=name, TableInput={"Name": table, "Parameters": pointer})

    register("theirs", "deleted-long-ago")
    result = glue_lake.tidemark.run("erase", "user=bob", "--json")
    assert f"{name}.theirs is outside the lake and the config, and left out" in result.stderr
    assert counts(list(map(json.loads, result.stdout.splitlines()))) == {glue_lake.table: 1}

    register("ours", name)
    assert "is missing" in glue_lake.tidemark.run("erase", "user=ann", status=1).stderr
    for table in ("theirs", "ours"):
        glue.delete_table(DatabaseName=name, Name=table)


class Killer:
    """Kills the command as it asks S3 for one of its writes, which then does not happen."""

    def __init__(self, tidemark, s3):
        environment = tidemark.environment | {"AWS_ENDPOINT_URL_S3": s3.url}
        self.tidemark, self.s3 = replace(tidemark, environment=environment), s3

    def erase(self, writes):
        """False if it needed no more writes than these."""
        made = count()

        def is_denied(request):
            if request.method == "GET" or next(made) < writes:
                return False
            process.kill()
            return True

        self.s3.is_denied = is_denied
        process = self.tidemark.start("erase", f"user={USER}", stdout=PIPE, stderr=PIPE)
        output = process.communicate()
        assert process.returncode in (0, -signal.SIGKILL), output
        return process.returncode < 0


def test_killed_between_its_writes_again_and_again_it_still_finishes(glue_lake, aws, contents):
    name, tidemark = glue_lake.name, glue_lake.tidemark
    tidemark.configure(CONFIG.format(name=name).split("[[index]]")[0])
    (tidemark.folder / "hers.jsonl").write_text(f"{USER} is not JSON\n")
    glue_lake.ingest(visit(1, "ann"))
    tidemark("ingest", "hers.jsonl")
    glue_lake.ingest(visit(2, USER), visit(3, "bob"), visit(4, "cy"))
    assert contents.traces()

    with WatchedS3(aws.s3.url) as s3:
        killer = Killer(tidemark, s3)
        # Each run gets further, since some writes are made by every run.
        kills = next(run for run in count() if not killer.erase(writes=2 + 3 * run))
    assert kills >= 5 and contents.traces() == set()
    assert contents.column("visits", "id") == [1, 3, 4]
    for table, field in {"users": "user", "totals": "who"}.items():
        assert contents.column(table, field) == ["ann", "bob", "cy"]
