"""Search on an s3:// lake: a real S3 server and OpenSearch, behind the stand-ins."""

import json
import math

import pyarrow as pa
import pytest

from standins.bedrock import BedrockServer
from standins.binaries import Tidemark
from standins.opensearch_proxy import OpenSearchProxy

CONFIG = """
[[index]]
name = "Docs"
table = "{database}.docs"
text = "text"
fields = "lang"
chunk_size = 0
"""
SCHEMA = pa.schema({"id": pa.string(), "text": pa.string(), "lang": pa.string()})


class Site:
    """A table that PyIceberg writes, and the services that index it."""

    def __init__(self, table, tidemark, lake, bedrock, collection):
        self.table, self.tidemark, self.lake = table, tidemark, lake
        self.bedrock, self.collection = bedrock, collection

    def write(self, lang="en", **texts):
        rows = [{"id": key, "text": text, "lang": lang} for key, text in texts.items()]
        self.table.append(pa.Table.from_pylist(rows, SCHEMA))

    def run(self, *arguments, status=0):
        return self.tidemark.run(*arguments, "--lake", self.lake, "--json", status=status)

    def sync(self):
        """Through the handler, which does not wait for a refresh as `index sync` does."""
        [report] = json.loads(self.run("invoke", "indexer", "tick.json").stdout)["indexes"]
        self.collection.refresh()
        return report

    def hits(self, query, *options):
        return json.loads(self.run("search", "Docs", query, *options).stdout)["hits"]

    def keys(self, query, *options):
        return [hit["key"] for hit in self.hits(query, *options)]


@pytest.fixture
def site(aws, bucket, unique_name, opensearch_url, tmp_path):
    (tmp_path / "tidemark.toml").write_text(CONFIG.format(database=unique_name))
    (tmp_path / "tick.json").write_text("{}")
    catalog = aws.pyiceberg_catalog()
    catalog.create_namespace(unique_name)
    table = catalog.create_table(f"{unique_name}.docs", SCHEMA, f"s3://{bucket}/tables/docs")
    with BedrockServer() as bedrock, OpenSearchProxy(opensearch_url) as collection:
        environment = aws.environment() | {
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": bedrock.url,
            "TIDEMARK_SEARCH_ENDPOINT": collection.url,
        }
        yield Site(table, Tidemark(tmp_path, environment), f"s3://{bucket}", bedrock, collection)


def test_rows_are_found_in_every_mode_and_filtered_inside_each(site):
    site.write(tides="the moon pulls the tides", bread="knead the dough", blank=" ")
    site.write(lang="fr", marees="tides are marées, and here are other words")
    assert site.sync()["written"] == 3

    assert {(call["dimensions"], call["normalize"]) for call in site.bedrock.paid} == {(1024, True)}
    assert all(
        math.isclose(math.hypot(*d["vector"]), 1, rel_tol=1e-4) for d in site.collection.documents()
    )
    for mode in ("hybrid", "keyword", "vector"):
        best = ("moon tides", "--mode", mode, "--limit", 1)
        assert site.keys(*best) == ["tides"]
        assert site.keys(*best, "--filter", "lang=fr") == ["marees"]
    assert site.hits("knead", "--mode", "vector")[0]["score"] == pytest.approx(3**-0.5, abs=0.01)
    for text in ('text:"dough', "NOT dough*", "dough " + "yeast " * 2000, "dough " + "字" * 2000):
        assert site.keys(text, "--mode", "keyword") == ["bread"]


def test_deletes_reach_the_collection_and_a_rebuild_pays_nothing(site):
    site.write(**{f"k{number}": f"note {number % 3}" for number in range(1100)})
    site.sync()
    site.table.delete("text = 'note 2' and id >= 'k95'")
    assert json.loads(site.run("index", "verify", "Docs", status=1).stdout)["stale"] == 19
    assert site.sync()["deleted"] == 19
    [before] = site.collection.indexes()

    report = json.loads(site.run("index", "rebuild", "Docs").stdout)
    assert (report["chunks"], report["embedded"], report["reused"]) == (1081, 0, 1081)
    assert len(site.bedrock.paid) == 3
    [after] = site.collection.indexes()
    assert after != before
    site.run("index", "verify", "Docs")


def test_throttles_refusals_and_failed_items_are_tried_again(site):
    site.write(**{f"k{number}": f"note {number}" for number in range(20)})
    site.bedrock.throttle_every = 2
    site.collection.refuse_next = [403, 429]
    failures = [(429, "rejected_execution_exception")] * 3
    site.collection.fail_item = lambda *_: failures.pop() if failures else None

    report = site.sync()
    assert (report["written"], report["dead_letters"]) == (20, 0)
    assert (len(site.collection.documents()), len(site.bedrock.paid), failures) == (20, 20, [])


def test_text_over_titans_limits_is_sent_whole_in_parts(site):
    texts = {"tokens": "潮汐。" * 4000, "characters": " ".join(["antidisestablishment"] * 3000)}
    site.write(**texts)
    assert site.sync()["written"] == 2
    sent = "".join(site.bedrock.texts)
    assert (sent.count("潮汐"), sent.count("antidisestablishment")) == (4000, 3000)
    assert {document["key"]: document["text"] for document in site.collection.documents()} == texts


def test_what_a_service_never_takes_is_a_dead_letter_and_stays_out_of_the_logs(site):
    site.write(fine="plain words", unembeddable="secret one", unwritable="secret two")
    site.bedrock.refuse_text = "secret one"
    rejection = (400, "mapper_parsing_exception")
    site.collection.fail_item = lambda _, item: rejection if item["key"] == "unwritable" else None

    result = site.run("invoke", "indexer", "tick.json")
    assert "dead letter" in result.stderr
    assert "secret" not in result.stderr
    site.collection.refresh()
    refused = json.loads(site.run("index", "verify", "Docs").stdout)["refused"]
    assert sorted(letter["key"] for letter in refused) == ["unembeddable", "unwritable"]
    assert site.keys("secret", "--mode", "keyword") == ["unembeddable"]


def test_an_idle_tick_calls_neither_service(site):
    site.write(a="ebb")
    site.sync()
    calls = (site.bedrock.calls, len(site.collection.calls))
    site.sync()
    assert (site.bedrock.calls, len(site.collection.calls)) == calls


def test_missing_access_or_endpoint_is_a_config_error(site):
    site.write(a="ebb")
    site.bedrock.deny_access = True
    assert "bedrock:InvokeModel" in site.run("index", "sync", "Docs", status=2).stderr

    del site.tidemark.environment["TIDEMARK_SEARCH_ENDPOINT"]
    assert "--search-endpoint" in site.run("index", "sync", "Docs", status=2).stderr
    error = site.run("search", "Docs", "ebb", "--search-endpoint", "nowhere", status=2).stderr
    assert "is not a URL" in error
