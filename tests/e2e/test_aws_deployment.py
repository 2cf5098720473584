"""The whole template on the local services: its triggers, its variables and its roles."""

import json
import time
from datetime import UTC, datetime

import pytest

from aws_workload import Workload, smoke, stack_and_config
from standins.cloudformation import Stack, owner_of
from standins.credentials import ACCOUNT, REGION
from standins.deployment import Deployment
from standins.process import wait_until
from streams import HIGH, LOW, Stream

SPEED = 20
#: Lambda itself makes these calls, with the role.
BY_LAMBDA = {
    "logs:CreateLogStream",
    "logs:PutLogEvents",
    "kinesis:DescribeStream",
    "kinesis:ListStreams",
    "sqs:GetQueueAttributes",
}
#: What each role may do, and the run does not.
UNUSED = {
    # For many tables in one database, and for records behind Glue's header.
    "Writer": {"glue:GetTables", "glue:GetSchemaVersion"},
    # The writer's code asks before it writes a plain file, and documents are change files.
    "Loader": {"glue:BatchGetTableOptimizer", "glue:GetTableOptimizer"},
    # For `scale_shards`, for a commit that is not due for a while, and for waking a worker.
    "Committer": {"kinesis:UpdateShardCount", "sqs:ChangeMessageVisibility", "sqs:SendMessage"},
    "Maintainer": set(),
    # For a view in a database that no table has made.
    "Views": {"glue:CreateDatabase"},
    # For a rebuild, and for repairs after a write that may have landed late.
    "Indexer": {"aoss:DeleteIndex", "aoss:ReadDocument", "s3:DeleteObject"},
    # Shared with SearchReaderArn, for the `tidemark` command.
    "Search": {"aoss:DescribeIndex"},
}


@pytest.fixture(scope="module")
def deployment(aws, tmp_path_factory):
    stack, config = stack_and_config("whole", tmp_path_factory.mktemp("whole"), 2, keep=1)
    with Deployment(aws, stack, config, SPEED) as deployment:
        yield deployment


@pytest.fixture(scope="module")
def workload(deployment):
    """Has run to its end."""
    workload, functions = Workload(deployment), deployment.functions
    workload.send_bad_records()
    workload.set_document("kept.txt", "first")
    workload.set_document("deleted.txt", "gone")
    for commits in range(1, 6):
        workload.send_events(100)
        wait_until(lambda least=commits: len(deployment.metric("Rows")) >= least, "a commit")
    workload.set_document("kept.txt", "second")
    workload.set_document("deleted.txt", None)
    workload.set_document("unreadable.pdf", "%PDF-1.7")
    del workload.documents["unreadable.pdf"]
    functions["Maintainer"].invoke({})
    workload.settle(240)
    functions["Maintainer"].invoke({})
    assert workload.search() == 200
    return workload


def test_an_existing_stream_bucket_and_database_serve_with_search_off(
    aws, bucket, stream, database, tmp_path
):
    stack = Stack(
        "existing",
        ExistingStreamArn=f"arn:aws:kinesis:{REGION}:{ACCOUNT}:stream/{stream}",
        ExistingBucket=bucket,
        ExistingBucketPrefix="data/lake",
        GlueDatabase=database,
        CreateGlueDatabase="false",
        SearchTarget="off",
        BatchWindowSeconds=0,
    )
    (tmp_path / "tidemark.toml").write_text(
        f"freshness = '1s'\n[[table]]\nname = '{database}.a'\n"
        f"[[view]]\nname = '{database}.b'\nwindow = '1m'\n"
        f"sql = 'select count(*) as n from {database}.a'"
    )
    (tmp_path / "good.jsonl").write_text('{"n": 1}')
    (tmp_path / "bad.jsonl").write_text("[1]")
    with Deployment(aws, stack, tmp_path / "tidemark.toml", SPEED) as deployment:
        result = smoke(deployment, "--send", "good.jsonl", "--wait", 120)
        assert (result.returncode, result.stderr) == (0, "")
        wait_until(lambda: deployment.functions["Views"].invocations["notification"], "a notice")
        assert "1 new dead letters" in smoke(deployment, "--send", "bad.jsonl").stderr
        deployment.services.down = {"s3"}
        result = smoke(deployment, "--send", "good.jsonl", "--wait", 0)
        assert "it is not true that the writer has read the stream" in result.stderr
        denied = {need.action for it in deployment.functions.values() for need in it.role.denied}
        assert denied <= {"glue:GetTables"}

    table = aws.pyiceberg_catalog().load_table(f"{database}.a")
    assert table.location() == f"s3://{bucket}/data/lake/tables/{database}/a"
    assert table.scan().to_arrow()["n"].to_pylist() == [1]


def test_records_before_the_start_are_left_out_and_hold_no_watermark_back(
    aws, stream, database, unique_name, tmp_path
):
    """Through a consumer's ARN. The stand-in still polls, where Lambda would subscribe."""
    records = Stream(aws, stream)
    # One shard is closed before the start, and one gets nothing after it.
    records.put([1])
    records.split()
    records.put([2], LOW)
    records.put([3], HIGH)
    start = int(time.time()) + 2
    wait_until(lambda: time.time() > start, "the start")
    sent = datetime.now(UTC)
    records.put([4], LOW, sent)
    stack = Stack(
        unique_name,
        ExistingStreamArn=f"arn:aws:kinesis:{REGION}:{ACCOUNT}:stream/{stream}",
        StartingTimestamp=start,
        EnhancedFanOut="true",
        GlueDatabase=database,
        CreateGlueDatabase="false",
        SearchTarget="off",
        BatchWindowSeconds=0,
    )
    (tmp_path / "tidemark.toml").write_text(
        "freshness = '1s'\nallowed_lateness = '1s'\nheartbeat = '2s'\n"
        f"[[table]]\nname = '{database}.a'\nevent_time = 'at'"
    )
    with Deployment(aws, stack, tmp_path / "tidemark.toml", SPEED) as deployment:
        wait_until(lambda: deployment.metric("Rows"), "a commit")
        table = aws.pyiceberg_catalog().load_table(f"{database}.a")

        def has_passed():
            return datetime.fromisoformat(table.refresh().properties["tidemark.watermark"]) >= sent

        wait_until(has_passed, "the watermark", 60)
        assert table.scan().to_arrow()["id"].to_pylist() == [4]
        assert deployment.metric("Losses") == []
        result = smoke(deployment, "--wait", 60)
        assert (result.returncode, result.stderr) == (0, "")


def test_every_call_of_every_function_is_one_that_its_role_allows(deployment, workload):
    for name, function in deployment.functions.items():
        # Glue would not list others' databases to this role, and moto does.
        denied = {need for need in function.role.denied if need.action != "glue:GetTables"}
        assert (name, denied, function.crashes, function.errors) == (name, set(), [], [])
    assert workload.differences() == {}


def test_no_role_has_an_action_that_is_not_accounted_for(deployment, workload):
    assert UNUSED.keys() == set(map(owner_of, deployment.functions))
    for name, unused in UNUSED.items():
        role = deployment.functions[name].role
        assert (name, role.unused_actions() - BY_LAMBDA - unused) == (name, set())


def test_notices_are_written_where_the_buckets_notifications_look(deployment, workload):
    for name in ("Indexer", "Views"):
        assert deployment.functions[name].invocations["notification"] > 0


def test_the_smoke_script_passes_and_then_finds_a_firing_alarm(aws, deployment, workload):
    outputs = {key: {"Value": value} for key, value in deployment.outputs.items()}
    body = {"Resources": {"Topic": {"Type": "AWS::SNS::Topic"}}, "Outputs": outputs}
    aws.client("cloudformation").create_stack(StackName="whole", TemplateBody=json.dumps(body))
    result = smoke(deployment, "--send", workload.file_of_events(3), "--wait", 120, stack="whole")
    assert (result.returncode, result.stderr) == (0, "")
    assert "ok  a search of users has a hit" in result.stdout
    expected, found = workload.comparisons()["events"]
    assert found == expected

    cloudwatch, alarm = aws.client("cloudwatch"), deployment.stack.properties("FreshnessMissed")
    cloudwatch.put_metric_alarm(**alarm)
    cloudwatch.set_alarm_state(AlarmName=alarm["AlarmName"], StateValue="ALARM", StateReason="")
    assert "alarms are firing: FreshnessMissed" in smoke(deployment).stderr
    assert "nothing does not exist" in smoke(deployment, stack="nothing").stderr
