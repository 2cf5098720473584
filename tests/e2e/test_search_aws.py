"""Search on an s3:// lake: a real S3 server and OpenSearch, behind the stand-ins."""

import json
import math
import re
import subprocess
import sys
from base64 import b64decode

import pyarrow as pa
import pytest
import requests

from standins import bedrock as titan
from standins.bedrock import BedrockServer
from standins.binaries import REPOSITORY, Tidemark
from standins.credentials import ACCESS_KEY, SECRET_KEY
from standins.function_url import FunctionUrl
from standins.http_server import NO_REPLY, HttpServer, answer
from standins.lambda_runtime import LambdaFunction
from standins.opensearch_proxy import OpenSearchProxy, refusal

CONFIG = """
[[index]]
name = "Docs"
table = "{database}.docs"
text = "text"
fields = "lang"
chunk_size = 0
"""
EVERY_TARGET = pytest.mark.parametrize("target", ["nextgen", "classic", "domain"])
SCHEMA = pa.schema({"id": pa.string(), "text": pa.string(), "lang": pa.string()})
MODEL_ERROR = titan.refusal(424, "ModelErrorException", "The model could not process the request.")


class Site:
    """A table that PyIceberg writes, and the services that index it."""

    def __init__(self, table, tidemark, s3, bucket, bedrock, collection):
        self.table, self.tidemark, self.s3 = table, tidemark, s3
        self.bucket = bucket
        self.bedrock, self.collection = bedrock, collection

    def write(self, lang="en", **texts):
        rows = [{"id": key, "text": text, "lang": lang} for key, text in texts.items()]
        self.table.append(pa.Table.from_pylist(rows, SCHEMA))

    def run(self, *arguments, status=0):
        return self.tidemark.run(*arguments, "--json", status=status)

    def sync(self):
        """Through the handler, which does not wait for a refresh as `index sync` does."""
        [report] = json.loads(self.run("invoke", "indexer", "tick.json").stdout)["indexes"]
        self.pass_refresh_interval()
        return report

    def pass_refresh_interval(self):
        self.collection.refresh()
        place = {"Bucket": self.bucket, "Key": "indexes/state/Docs.json"}
        state = json.load(self.s3.get_object(**place)["Body"])
        for mark in state["serving"]["marks"]:
            mark["visible_at"] = "2020-01-01T00:00:00Z"
        self.s3.put_object(**place, Body=json.dumps(state))

    def hits(self, query, *options):
        return json.loads(self.run("search", "Docs", query, *options).stdout)["hits"]

    def keys(self, query, *options):
        return [hit["key"] for hit in self.hits(query, *options)]


@pytest.fixture
def target():
    return "nextgen"


@pytest.fixture
def site(aws, bucket, unique_name, opensearch_url, tmp_path, target):
    (tmp_path / "tidemark.toml").write_text(CONFIG.format(database=unique_name))
    (tmp_path / "tick.json").write_text("{}")
    catalog = aws.pyiceberg_catalog()
    catalog.create_namespace(unique_name)
    table = catalog.create_table(f"{unique_name}.docs", SCHEMA, f"s3://{bucket}/tables/docs")
    with BedrockServer() as bedrock, OpenSearchProxy(opensearch_url, target) as collection:
        environment = aws.environment() | {
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": bedrock.url,
            "TIDEMARK_SEARCH_ENDPOINT": collection.url,
            "TIDEMARK_SEARCH_TARGET": target.upper(),
        }
        tidemark = Tidemark(tmp_path, environment, f"s3://{bucket}")
        yield Site(table, tidemark, aws.client("s3"), bucket, bedrock, collection)


@EVERY_TARGET
def test_rows_are_found_in_every_mode_and_filtered_inside_each(site, target):
    site.write(tides="the moon pulls the tides", bread="knead the dough", blank=" ")
    site.write(lang="fr", marees="tides are marées, and here are other words")
    assert site.sync()["written"] == 3

    assert {(call["dimensions"], call["normalize"]) for call in site.bedrock.paid} == {(1024, True)}
    for vector in (document["vector"] for document in site.collection.documents()):
        is_unit = math.isclose(math.hypot(*vector), 1, rel_tol=1e-4)
        assert max(vector) == 127 if target == "domain" else is_unit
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


@EVERY_TARGET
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

    def listed():
        return [json.loads(line) for line in site.run("dead-letters", "list").stdout.splitlines()]

    assert [(letter["source"], b64decode(letter["data_base64"])) for letter in listed()] == [
        ("index Docs, key unembeddable, chunk 0", b"secret one"),
        ("index Docs, key unwritable, chunk 0", b"secret two"),
    ]
    site.bedrock.refuse_text, site.collection.fail_item = None, lambda *_: None
    site.run("dead-letters", "replay", "--cause", "model")
    assert [letter["cause"] for letter in listed()] == [
        "OpenSearch answered 400 mapper_parsing_exception"
    ]
    assert "secret one" in site.bedrock.texts


def test_a_text_that_bedrock_always_fails_on_is_a_dead_letter_and_the_index_goes_on(site):
    site.bedrock.errors = {
        "secret one": MODEL_ERROR,
        "secret two": titan.refusal(500, "InternalServerException", "Try again."),
        "secret three": titan.refusal(400, "ValidationException", "Malformed input request."),
    }
    site.write(one="secret one", two="secret two", three="secret three", fine="plain words")
    assert "secret" not in site.run("invoke", "indexer", "tick.json").stderr
    site.write(later="later words")
    site.sync()
    refused = json.loads(site.run("index", "verify", "Docs").stdout)["refused"]
    assert sorted(letter["key"] for letter in refused) == ["one", "three", "two"]
    assert site.keys("later words", "--mode", "vector") == ["later", "fine"]


def test_an_outage_of_the_model_makes_no_dead_letter_and_names_its_cause(site):
    site.write(a="ebb", b="flood")
    site.bedrock.errors = {"": MODEL_ERROR}
    failed = site.run("invoke", "indexer", "tick.json", status=1)
    assert "is failing on any text" in failed.stderr
    assert "ModelErrorException" in failed.stderr
    assert site.run("dead-letters", "list").stdout == ""

    site.bedrock.errors = {}
    assert site.sync()["embedded"] == 2


def test_a_query_that_the_model_fails_on_spoils_no_later_one(site):
    site.write(a="ebb tide", b="flood")
    site.sync()
    site.bedrock.errors = {"ebb": MODEL_ERROR}
    assert site.keys("ebb") == ["a"]

    search = ("search", "Docs", "-", "--mode", "vector", "--json")
    done = site.tidemark.run(*search, stdin="ebb\nflood\n", status=1)
    assert "line 1: the embedding model refused the query" in done.stderr
    assert json.loads(done.stdout)["hits"][0]["key"] == "b"


def front(site, reply):
    """Lets `reply` answer a request in the collection's place."""

    class Front(HttpServer):
        def respond(self, request):
            return reply(request) or site.collection.respond(request)

    return Front()


def test_a_chunk_too_large_for_one_request_is_a_dead_letter(site):
    site.write(fine="plain words")
    site.write(huge="few words", lang="x" * (5 << 20))
    too_large = refusal(413, "request_too_large", "Request size exceeded")
    with front(site, lambda request: len(request.body) > 5 << 20 and too_large) as small_domain:
        site.tidemark.environment["TIDEMARK_SEARCH_ENDPOINT"] = small_domain.url
        site.sync()
    assert [document["key"] for document in site.collection.documents()] == ["fine"]
    [letter] = site.run("dead-letters", "list", "--counts").stdout.splitlines()
    assert "larger than OpenSearch takes" in letter


def test_a_read_is_sent_again_after_a_lost_connection_or_a_gateways_error(site):
    site.write(a="ebb")
    site.sync()
    faults = [refusal(504, "timeout", ""), refusal(502, "bad_gateway", ""), NO_REPLY]
    with front(site, lambda _: faults and faults.pop()) as flaky:
        assert site.keys("ebb", "--mode", "keyword", "--search-endpoint", flaky.url) == ["a"]
    assert faults == []


def test_a_count_that_lacks_a_shard_is_an_error(site):
    site.write(a="ebb")
    site.sync()
    partial = answer(200, {"count": 0, "_shards": {"total": 2, "successful": 1, "failed": 1}})
    with front(site, lambda request: "_count" in request.path and partial) as broken:
        error = site.run("index", "sync", "Docs", "--search-endpoint", broken.url, status=1).stderr
    assert "only part of" in error


def test_a_profiles_credentials_are_not_fetched_for_each_request(site, tmp_path):
    keys = {"Version": 1, "AccessKeyId": ACCESS_KEY, "SecretAccessKey": SECRET_KEY}
    (tmp_path / "keys.json").write_text(json.dumps(keys | {"Expiration": "2999-01-01T00:00:00Z"}))
    (tmp_path / "profile").write_text("[default]\ncredential_process = cat keys.json | tee -a log")
    environment = site.tidemark.environment
    environment["AWS_CONFIG_FILE"] = str(tmp_path / "profile")
    del environment["AWS_ACCESS_KEY_ID"], environment["AWS_SECRET_ACCESS_KEY"]
    site.write(a="ebb")
    assert site.sync()["written"] == 1
    # The command sets up the lake and search apart.
    assert (tmp_path / "log").read_text().count("AccessKeyId") <= 2 < len(site.collection.calls)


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


@pytest.mark.parametrize("target", ["classic"])
def test_classic_shows_copies_of_a_chunk_as_one_and_deletes_them_all(site):
    site.write(a="ebb tide", b="flood tide")
    # The first try writes "a" and fails, and the second comes before a refresh.
    site.collection.fail_item = lambda _, item: (
        site.collection.refuse_next.append(500) or (429, "rejected") if item["key"] == "b" else None
    )
    site.run("invoke", "indexer", "tick.json", status=1)
    site.collection.fail_item = lambda *_: None
    site.sync()
    assert sorted(document["key"] for document in site.collection.documents()) == ["a", "a", "b"]
    assert sorted(site.keys("tide", "--mode", "keyword", "--limit", 2)) == ["a", "b"]
    assert json.loads(site.run("index", "verify", "Docs").stdout)["chunks"] == 2

    site.table.delete("id = 'a'")
    site.sync()
    assert [document["key"] for document in site.collection.documents()] == ["b"]


@pytest.mark.parametrize("target", ["domain"])
def test_a_domain_shows_a_write_as_soon_as_the_sync_ends(site):
    site.write(a="ebb", b="flood")
    assert json.loads(site.run("index", "sync", "Docs").stdout)["chunks"] == 2
    site.table.delete("id = 'a'")
    assert json.loads(site.run("index", "sync", "Docs").stdout)["chunks"] == 1


@pytest.mark.parametrize("target", ["classic"])
def test_the_wrong_target_is_a_config_error(site):
    site.write(a="ebb")
    for wrong, advice in (("", "TIDEMARK_SEARCH_TARGET=classic"), ("v2", "nextgen, classic or")):
        site.tidemark.environment["TIDEMARK_SEARCH_TARGET"] = wrong
        assert advice in site.run("index", "sync", "Docs", status=2).stderr


def test_the_client_in_the_docs_gets_its_passages_from_the_search_function(site):
    site.write(tides="the moon pulls the tides", bread="knead the dough")
    site.sync()
    [client] = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/search.md").read_text(), re.S)
    environment = site.tidemark.environment | {
        "TIDEMARK_LAKE": site.tidemark.lake,
        "TIDEMARK_CONFIG": str(site.tidemark.folder / "tidemark.toml"),
    }
    with LambdaFunction("search", environment) as function, FunctionUrl(function) as url:

        def ask(index, **variables):
            command = [sys.executable, "-c", client, url.url + "/", index, "What pulls the tides?"]
            return subprocess.run(
                command, env=environment | variables, capture_output=True, text=True
            )

        prompt = ask("Docs").stdout
        assert prompt.index("[tides] the moon pulls the tides") < prompt.index("[bread]")
        assert "404" in ask("other").stderr
        assert "403" in ask("Docs", AWS_SECRET_ACCESS_KEY="another").stderr
        assert "pulls" not in function.log()


@pytest.mark.parametrize("target", ["domain"])
def test_an_index_of_the_first_layout_answers_and_is_replaced_with_nothing_embedded(
    site, opensearch_url
):
    site.write(a="# Tides\n\nrising", b="flood tide")
    site.write(lang="2024", c="neap tide")
    site.sync()
    [name], documents = site.collection.indexes(), site.collection.documents()

    # The mapping, the documents and the state, as they were stored then.
    [stored] = requests.get(f"{opensearch_url}/*{name}").json()
    properties = {
        "id": {"type": "keyword"},
        "text": {"type": "text", "analyzer": "english"},
        "tags": {"type": "keyword"},
    }
    url = f"{opensearch_url}/{stored}"
    requests.delete(url).raise_for_status()
    mappings = {"_meta": {"tidemark_format": 1}, "dynamic": False, "properties": properties}
    requests.put(url, json={"mappings": mappings}).raise_for_status()
    for document in documents:
        old = {key: document[key] for key in ("id", "key", "number", "text", "fields", "vector")}
        old["tags"] = [f"lang={json.loads(old['fields'])['lang']}"]
        requests.put(f"{url}/_doc/{old['id']}?refresh=true", json=old).raise_for_status()
    place = {"Bucket": site.bucket, "Key": "indexes/state/Docs.json"}
    state = json.load(site.s3.get_object(**place)["Body"]) | {"version": 2}
    del state["serving"]["recipe"]["layout"], state["serving"]["recipe"]["language"]
    site.s3.put_object(**place, Body=json.dumps(state))

    for mode in ("keyword", "vector", "hybrid"):
        assert sorted(site.keys("tides", "--mode", mode, "--filter", "lang!=2024")) == ["a", "b"]
    ranged = ("tide", "--filter", "lang>2000")
    assert "index sync Docs" in site.run("search", "Docs", *ranged, status=2).stderr

    report = site.sync()
    assert (report["embedded"], report["reused"]) == (0, 3)
    assert name not in site.collection.indexes()
    assert site.keys(*ranged) == ["c"]
    assert site.hits("rising", "--mode", "keyword")[0]["heading"] == "Tides"


@EVERY_TARGET
def test_hybrid_search_lifts_the_hit_that_is_like_the_best_one(site):
    site.write(best="tides moon moon", kin="moon", stray="knead the dough and then bake it")
    site.sync()
    assert site.keys("the tides", "--mode", "vector") == ["best", "stray", "kin"]
    assert site.keys("the tides") == ["best", "kin", "stray"]
