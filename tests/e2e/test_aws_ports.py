"""Runs each Rust test of shared/adapters/aws/tests/aws_ports against the local services."""

import re
import subprocess
from pathlib import Path

import pytest

import catalogs
from standins.binaries import REPOSITORY, rust_test
from standins.http_server import HttpServer, Request, Response
from standins.s3_xml import failed_delete, refusal
from standins.stack import LocalAws

SOURCES = REPOSITORY / "shared/adapters/aws/tests/aws_ports"


def rust_tests(module):
    source = (SOURCES / f"{module}.rs").read_text()
    names = re.findall(r"#\[ignore.*\nasync fn (\w+)", source)
    assert 0 < len(names) == source.count("#[ignore"), f"a test of {module}.rs would never run"
    return [f"{module}::{name}" for name in names]


def test_every_module_of_rust_tests_is_run_here():
    modules = {path.stem for path in SOURCES.glob("*.rs") if "#[ignore" in path.read_text()}
    assert modules == set(re.findall(r'rust_tests\("(\w+)"\)', Path(__file__).read_text()))


@pytest.fixture(scope="module")
def aws():
    """Services of its own, since these tests leave tables that point at no metadata."""
    with LocalAws() as stack:
        yield stack


@pytest.fixture(scope="module")
def executable():
    return rust_test("aws_ports")


@pytest.fixture
def run(aws, executable, unique_name):
    def run(test, **variables):
        result = subprocess.run(
            [executable, "--ignored", "--exact", test],
            env=aws.environment() | {"TIDEMARK_TEST_NAME": unique_name} | variables,
            capture_output=True,
            text=True,
        )
        assert "ok. 1 passed" in result.stdout, result.stdout + result.stderr

    return run


class ScriptedS3(HttpServer):
    """Answers by the key's name."""

    def __init__(self):
        self.has_raced = False

    def respond(self, request: Request) -> Response:
        if "?delete" in request.path:
            return failed_delete("locked", "AccessDenied")
        if "gone" in request.path:
            return refusal(404, "NoSuchKey")
        if "races-once" in request.path and self.has_raced:
            return Response(200)
        self.has_raced = True
        return refusal(409, "ConditionalRequestConflict")


@pytest.mark.parametrize("test", rust_tests("s3"))
def test_s3_keeps_the_object_stores_contract(run, bucket, test):
    run(test)


@pytest.mark.parametrize("test", rust_tests("s3_faults"))
def test_s3s_rare_replies_are_understood(run, test):
    with ScriptedS3() as s3:
        run(test, AWS_ENDPOINT_URL_S3=s3.url)


@pytest.mark.parametrize("test", rust_tests("kinesis"))
def test_kinesis_keeps_the_streams_contract(aws, run, stream, test):
    server = aws.moto if "scaling" in test else aws.kinesis
    run(test, AWS_ENDPOINT_URL_KINESIS=server.url)


@pytest.mark.parametrize("test", rust_tests("glue") + rust_tests("sqs"))
def test_glue_and_sqs_keep_their_ports_contracts(run, test):
    run(test)


@pytest.mark.parametrize("test", [test for test in rust_tests("catalogs") if "jobs" not in test])
@pytest.mark.parametrize("kind", [catalogs.rest, catalogs.s3_tables])
def test_other_catalogs_keep_the_catalogs_contract(aws, run, bucket, kind, test):
    with kind(aws, bucket) as catalog:
        run(test, TIDEMARK_TEST_CONFIG=catalog.config, **catalog.environment)


def test_a_table_bucket_behind_glue_creates_a_name_once(aws, run, bucket):
    with catalogs.federated_glue(aws, bucket) as catalog:
        test = "catalogs::a_name_is_created_once_and_listed_over_several_pages"
        run(test, TIDEMARK_TEST_CONFIG=catalog.config, **catalog.environment)


def test_each_service_says_which_jobs_are_its_own(aws, run, bucket):
    def check(kind, jobs, more_keys=""):
        with kind(aws, bucket) as catalog:
            run(
                "catalogs::the_service_says_which_jobs_are_its_own",
                TIDEMARK_TEST_CONFIG=catalog.config + more_keys,
                TIDEMARK_TEST_JOBS=jobs,
                **catalog.environment,
            )

    def stop_compaction():
        [table] = [*aws.s3tables.buckets.values()][-1][bucket].values()
        table.jobs["icebergCompaction"] = "disabled"

    aws.glue.optimizers[bucket, "t"] = {"compaction": True, "retention": False}
    check(catalogs.other_glue, "compaction")
    check(catalogs.federated_glue, "compaction expiry removal")
    check(catalogs.rest, "expiry", 'maintains = ["snapshot-expiry"]')
    aws.s3tables.before_next["GetTableMaintenanceConfiguration"] = stop_compaction
    check(catalogs.s3_tables, "expiry removal")
