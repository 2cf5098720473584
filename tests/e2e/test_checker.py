"""The checker function, called as CloudFormation calls it for the template's ConfigCheck."""

import json
from contextlib import ExitStack

import pytest

from standins.binaries import REPOSITORY
from standins.cloudformation import Stack
from standins.credentials import ACCOUNT, isolated_environment
from standins.http_server import HttpServer, Response
from standins.lambda_runtime import FunctionError, LambdaFunction

SAMPLE = json.loads((REPOSITORY / "events/checker.json").read_text())
TABLE = "[[table]]\nname = 'support.a'\n"
VIEW = TABLE + "[[view]]\nname = 'support.b'\nwindow = '1m'\n"
INDEX = TABLE + "[[index]]\nname = 'a'\ntable = 'support.a'\ntext = ['body']\n"
HASHING = TABLE + "redact = { email = 'hash' }"


class ResponseBucket(HttpServer):
    """Where CloudFormation waits for the answer. It also gets any call of an AWS service."""

    def __init__(self, status=200):
        self.status, self.requests = status, []

    def respond(self, request):
        self.requests.append(request)
        return Response(self.status)


def answer(folder, config, event=None, status=200, **parameters):
    stack = Stack("tidemark", **{"Freshness": "60s"} | parameters)
    if config is not None:
        (folder / "tidemark.toml").write_bytes(config.encode())
    with ExitStack() as running:
        bucket = running.enter_context(ResponseBucket(status))
        variables = isolated_environment() | stack.properties("Checker")["Environment"]["Variables"]
        variables |= {"AWS_ENDPOINT_URL": bucket.url, "TIDEMARK_CONFIG": f"{folder}/tidemark.toml"}
        checker = running.enter_context(LambdaFunction("checker", variables))
        properties = stack.properties("ConfigCheck")
        request = {"ResponseURL": f"{bucket.url}/a?Signature=s", "ResourceProperties": properties}
        checker.invoke(SAMPLE | request | (event or {}))
    [put] = bucket.requests
    assert (put.method, put.path) == ("PUT", "/a?Signature=s") and len(put.body) <= 4096
    assert "content-type" not in map(str.lower, put.headers)
    reply = json.loads(put.body)
    assert all(reply[it] == SAMPLE[it] for it in ("StackId", "RequestId", "LogicalResourceId"))
    return reply


@pytest.mark.parametrize(
    ("config", "parameters"),
    [
        ((REPOSITORY / "tidemark.toml").read_text(), {}),
        ("\ufeff[[table]]\r\nname = 'Support.A'\r\n", {}),
        (HASHING, {"RedactionSecret": "hunter2"}),
        ("[[table]]\nname = 'kb.${kind}'", {"OtherGlueDatabases": "shop,kb"}),
        ("[[table]]\nname = 'db_${region}.a'", {}),
        ("[[table]]\nname = 'kb.a'", {"CatalogPolicyArn": f"arn:aws:iam::{ACCOUNT}:policy/p"}),
        (f"[[catalog]]\nname = 'c'\ntype = 'glue'\nid = '{ACCOUNT}'\n[[table]]\nname = 'k.a'", {}),
        (TABLE + "[[table]]\nname = 'kb.a'\nstream = 'drained'\nformat = 'parquet'", {}),
        # Only the lake knows whether these tables and columns are there.
        (VIEW + "sql = 'select count(*) as n from support.other'", {}),
        (
            TABLE + "schema = 'fixed'\ncolumns = { id = 'long' }\n"
            "[[view]]\nname = 'support.b'\nwindow = '1m'\n"
            "sql = 'select sum(older) as n from support.a'",
            {},
        ),
    ],
)
def test_a_config_that_the_functions_can_run_passes(tmp_path, config, parameters):
    reply = answer(tmp_path, config, **parameters)
    assert (reply["Status"], reply.get("Data")) == ("SUCCESS", {"Result": "passed"}), reply


@pytest.mark.parametrize(
    ("config", "parameters", "reason"),
    [
        (None, {}, "tidemark.toml: No such file"),
        ("", {}, "no [[table]]"),
        (TABLE + "event_tmie = 'at'", {}, "event_tmie"),
        (TABLE + "transform = 'selct(.a)'", {}, "selct"),
        (TABLE + "schema_file = 'a.avsc'", {}, "a.avsc"),
        (TABLE + "format = 'csv'", {}, "header"),
        (TABLE + "format = 'parquet'", {}, "arquet"),
        (HASHING, {}, "TIDEMARK_REDACT_SECRET"),
        (HASHING, {"RedactionSecret": "no-secret"}, "TIDEMARK_REDACT_SECRET"),
        ("[[table]]\nname = 'shop.orders'", {}, "the database shop, which the functions may not"),
        ("[[table]]\nname = 'sup.${kind}'", {}, "the database sup,"),
        (VIEW.replace("support.b", "kb.b") + "sql = 'select 1 as n from support.a'", {}, "kb,"),
        (VIEW + "sql = 'select cuont(*) as n from support.a'", {}, "cuont"),
        (INDEX + "model = 'Xenova/all-MiniLM-L6-v2'", {}, "[[index]] a: an s3:// lake cannot"),
        (TABLE + "key = 'name'", {"DocumentsTable": "a"}, "cannot hold documents"),
        pytest.param(TABLE + "\n" + "é" * 5000 + " = 1", {}, "tidemark.toml", id="long"),
    ],
)
def test_a_config_that_would_stop_a_function_fails_with_why(tmp_path, config, parameters, reason):
    reply = answer(tmp_path, config, **parameters)
    assert reply["Status"] == "FAILED" and reason in reply["Reason"], reply
    assert reply["PhysicalResourceId"]


@pytest.mark.parametrize(
    ("config", "parameters", "doubt"),
    [
        (f"freshness = '10s'\n{TABLE}", {}, "25s, which is too long for a freshness of 10s"),
        (TABLE + "freshness = '2m'", {"BatchWindowSeconds": 61}, "1m 1s, which"),
        (INDEX + "model = 'a/b'", {"SearchTarget": "off"}, "the index a is not built"),
        (TABLE + "stream = 'ordres'", {}, "no [[table]] reads the stream tidemark-stream,"),
        ("", {"DocumentsTable": "documents"}, "no [[table]] reads the stream"),
    ],
)
def test_what_would_run_but_not_as_meant_is_named(tmp_path, config, parameters, doubt):
    reply = answer(tmp_path, config, **parameters)
    assert reply["Status"] == "SUCCESS" and doubt in reply["Data"]["Result"]


def test_each_freshness_parameter_fits_the_freshness_of_its_name(tmp_path):
    for freshness in ("5s", "10s", "15s", "30s", "60s", "2m", "5m", "15m"):
        reply = answer(tmp_path, f"freshness = '{freshness}'\n{TABLE}", Freshness=freshness)
        assert reply["Data"] == {"Result": "passed"}


def test_a_stack_with_a_bad_config_can_be_deleted(tmp_path):
    deletion = {"RequestType": "Delete", "PhysicalResourceId": "it", "ResourceProperties": {}}
    reply = answer(tmp_path, "[", deletion)
    assert (reply["Status"], reply["PhysicalResourceId"]) == ("SUCCESS", "it")


def test_only_a_refused_update_has_a_new_id_for_the_rollback_to_delete(tmp_path):
    update = {"RequestType": "Update", "PhysicalResourceId": "it"}
    assert answer(tmp_path, TABLE, update)["PhysicalResourceId"] == "it"
    assert answer(tmp_path, "[", update)["PhysicalResourceId"] != "it"


def test_an_answer_that_is_not_taken_fails_the_run_and_its_address_stays_secret(tmp_path):
    with pytest.raises(FunctionError, match=r"answering CloudFormation.*503") as failure:
        answer(tmp_path, TABLE, status=503)
    assert "Signature" not in str(failure.value)
