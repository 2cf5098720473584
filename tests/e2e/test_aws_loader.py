"""The loader's binary, driven through the runtime API on the local AWS stack."""

import json
from datetime import UTC, datetime

import pytest

from aws_pipeline import Pipeline
from pdf_files import line, pdf
from standins.binaries import Tidemark
from standins.lambda_events import s3_event, sqs_event
from standins.lambda_runtime import FunctionError

TEST_EVENT = {"Service": "Amazon S3", "Event": "s3:TestEvent", "Bucket": "documents"}


class Documents:
    """A bucket whose changes return their notifications, and the table that follows it."""

    def __init__(self, pipeline, table):
        self.pipeline, self.table, self.bucket = pipeline, table, f"{pipeline.bucket}-documents"
        pipeline.s3.create_bucket(Bucket=self.bucket)

    def put(self, key, body, **metadata):
        self.pipeline.s3.put_object(Bucket=self.bucket, Key=key, Body=body, Metadata=metadata)
        listed = {"Key": key, "LastModified": datetime.now(UTC), "Size": len(body)}
        return s3_event(self.bucket, listed)

    def delete(self, key):
        self.pipeline.s3.delete_object(Bucket=self.bucket, Key=key)
        return s3_event(self.bucket, {"Key": key, "LastModified": datetime.now(UTC)})

    def deliver(self, *notifications):
        """As one batch from the queue, whose message ids count from 0."""
        messages = [
            {"MessageId": str(n), "ReceiptHandle": "", "Body": json.dumps(body), "MD5OfBody": ""}
            for n, body in enumerate(notifications)
        ]
        return self.pipeline.invoke("loader", sqs_event("documents", messages))

    def texts(self):
        table = self.pipeline.aws.pyiceberg_catalog().load_table(self.table)
        rows = table.scan().to_arrow().to_pylist()
        return sorted((row["id"].removeprefix(f"s3://{self.bucket}/"), row["text"]) for row in rows)


@pytest.fixture
def pipeline(aws, bucket, stream, database, tmp_path):
    config = tmp_path / "tidemark.toml"
    config.write_text(f"[[index]]\nname = 'docs'\ntable = '{database}.files'\ntext = 'text'")
    with Pipeline(aws, bucket, stream, config) as pipeline:
        pipeline.environment["TIDEMARK_DOCUMENTS_TABLE"] = f"{database}.files"
        yield pipeline


@pytest.fixture
def documents(pipeline):
    return Documents(pipeline, pipeline.environment["TIDEMARK_DOCUMENTS_TABLE"])


def test_an_upload_becomes_a_search_hit_and_a_delete_takes_it_away(pipeline, documents):
    pipeline.start_search()
    tidemark = pipeline.tidemark

    def indexed():
        pipeline.invoke("indexer", pipeline.notice())
        pipeline.collection.refresh()
        query = ("docs", "refunds", "--mode", "keyword")
        return sorted(hit["text"] for hit in tidemark("search", *query)[0]["hits"])

    response = documents.deliver(
        documents.put("a.html", "<h1>Refunds</h1><p>Within 30 days."),
        documents.put("b.pdf", pdf(line("No refunds on sale items.", 700))),
        documents.put("c.pdf", pdf(line("Refunds", 700), password="hunter2")),
    )
    assert (response["rows"], response["dead_letters"], response["batchItemFailures"]) == (2, 1, [])
    assert indexed() == ["# Refunds\n\nWithin 30 days.", "No refunds on sale items."]
    [letter] = tidemark("dead-letters", "list")
    assert letter["source"] == f"s3://{documents.bucket}/c.pdf"

    documents.deliver(documents.put("a.html", "Refunds take a week."), documents.delete("b.pdf"))
    assert indexed() == ["Refunds take a week."]


def test_an_objects_key_and_metadata_are_columns_that_follow_it(pipeline, documents):
    def columns():
        [row] = pipeline.tidemark("scan", documents.table)
        return row["path"], row["metadata"]

    page = "---\nTenant: everyone\nyear: 2026\n---\nText"
    documents.deliver(documents.put("hr/a.md", page, Tenant="acme"))
    assert columns() == ("hr/a.md", {"year": 2026, "tenant": "acme"})
    assert documents.deliver(documents.put("hr/a.md", page, tenant="acme"))["unchanged"] == 1
    [outcome] = pipeline.tidemark("load", f"s3://{documents.bucket}/hr")
    assert outcome["records"] == 0
    documents.deliver(documents.put("hr/a.md", page, tenant="globex"))
    assert columns() == ("hr/a.md", {"year": 2026, "tenant": "globex"})


def test_s3s_test_event_folders_and_stray_messages_are_skipped(pipeline, documents):
    stray = (TEST_EVENT, "hello", documents.put("folder/", ""), documents.put(".DS_Store", "x"))
    for response in (pipeline.invoke("loader", TEST_EVENT), documents.deliver(*stray)):
        assert (response["records"], response["batchItemFailures"]) == (0, [])
    assert pipeline.objects() == []
    with pytest.raises(FunctionError, match="the loader takes S3 notifications"):
        pipeline.invoke("loader", {"detail": {}})


def test_a_key_is_decoded_once_and_a_delete_needs_no_size(pipeline, documents):
    put = documents.put("a b+c%20.txt", "text")
    assert put["Records"][0]["s3"]["object"]["key"] == "a+b%2Bc%2520.txt"
    pipeline.invoke("loader", put)
    assert documents.texts() == [("a b+c%20.txt", "text")]
    delete = documents.delete("a b+c%20.txt")
    assert "size" not in delete["Records"][0]["s3"]["object"]
    assert pipeline.invoke("loader", delete)["deleted"] == 1
    assert documents.texts() == []


def test_events_out_of_order_and_repeated_leave_the_buckets_present_state(documents):
    events = [documents.put("gone.txt", "1"), documents.put("back.txt", "1")]
    documents.deliver(*events)
    events += [documents.delete("gone.txt"), documents.delete("back.txt")]
    events += [documents.put("back.txt", "2"), documents.put("back.txt", "3")]
    for event in reversed(events):
        documents.deliver(event)
    assert documents.texts() == [("back.txt", "3")]


def test_only_the_message_whose_object_cannot_be_fetched_is_sent_again(pipeline, documents):
    lost = s3_event("missing", {"Key": "a.txt", "LastModified": datetime.now(UTC), "Size": 1})
    response = documents.deliver(documents.put("a.txt", "A"), lost)
    assert response["batchItemFailures"] == [{"itemIdentifier": "1"}]
    assert documents.texts() == [("a.txt", "A")]
    with pytest.raises(FunctionError, match="NoSuchBucket"):
        pipeline.invoke("loader", lost)


def test_a_commit_whose_reply_is_lost_leaves_one_row(aws, documents):
    documents.deliver(documents.put("a.txt", "old"))
    aws.glue.lose_next_reply.add("UpdateTable")
    documents.deliver(documents.put("a.txt", "new"))
    assert not aws.glue.lose_next_reply
    assert documents.texts() == [("a.txt", "new")]


def test_load_takes_a_prefix_and_agrees_with_the_function(pipeline, documents):
    tidemark = pipeline.tidemark
    documents.deliver(*(documents.put(key, "1") for key in ("docs/a", "docs/b", "docs2/a")))
    documents.delete("docs/b")
    documents.delete("docs2/a")
    for key in ("docs/sub/", "docs/sub/ü +.md", "other.txt"):
        documents.put(key, "" if key.endswith("/") else "2")

    [outcome] = tidemark("load", f"s3://{documents.bucket}/docs")
    assert outcome["records"] == 2
    assert documents.texts() == [("docs/a", "1"), ("docs/sub/ü +.md", "2"), ("docs2/a", "1")]
    slip = tidemark.run("load", f"s3://{documents.bucket}/doc", status=2)
    assert "there is no object at or under" in slip.stderr


def test_invoke_runs_the_same_handler_on_a_local_lake(pipeline, documents, tmp_path):
    tidemark = Tidemark(tmp_path, pipeline.environment)
    event = json.dumps(documents.put("a.txt", "A"))
    tidemark("invoke", "loader", "-", "--table", documents.table, stdin=event)
    assert [row["text"] for row in tidemark("scan", documents.table)] == ["A"]
