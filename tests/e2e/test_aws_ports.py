"""Runs each Rust test of shared/aws/tests/aws_ports against the local services."""

import json
import re
import subprocess

import pytest

from standins.binaries import REPOSITORY
from standins.http_server import HttpServer, Request, Response


def rust_tests(module):
    source = (REPOSITORY / f"shared/aws/tests/aws_ports/{module}.rs").read_text()
    return [f"{module}::{name}" for name in re.findall(r"#\[ignore.*\nasync fn (\w+)", source)]


@pytest.fixture(scope="module")
def executable():
    build = [
        "cargo",
        "test",
        "--workspace",
        "--test=aws_ports",
        "--no-run",
        "--message-format=json",
    ]
    messages = map(json.loads, subprocess.check_output(build, cwd=REPOSITORY).splitlines())
    built = (message for message in messages if message.get("executable"))
    return next(each["executable"] for each in built if each["target"]["name"] == "aws_ports")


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
        def error(code, key=""):
            return f"<Error><Key>{key}</Key><Code>{code}</Code><Message>Scripted</Message></Error>"

        if "?delete" in request.path:
            result = f"<DeleteResult>{error('AccessDenied', 'locked')}</DeleteResult>"
            return Response(200, result.encode())
        if "gone" in request.path:
            return Response(404, error("NoSuchKey").encode())
        if "races-once" in request.path and self.has_raced:
            return Response(200)
        self.has_raced = True
        return Response(409, error("ConditionalRequestConflict").encode())


@pytest.mark.parametrize("test", rust_tests("s3"))
def test_s3(run, bucket, test):
    run(test)


@pytest.mark.parametrize("test", rust_tests("s3_faults"))
def test_s3_faults(run, test):
    with ScriptedS3() as s3:
        run(test, AWS_ENDPOINT_URL_S3=s3.url)


@pytest.mark.parametrize("test", rust_tests("kinesis"))
def test_kinesis(aws, run, stream, test):
    server = aws.moto if "scaling" in test else aws.kinesis
    run(test, AWS_ENDPOINT_URL_KINESIS=server.url)


@pytest.mark.parametrize("test", rust_tests("glue") + rust_tests("sqs"))
def test_glue_and_sqs(run, test):
    run(test)
