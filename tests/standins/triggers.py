"""A stack's event source mappings, schedules and notifications, each on a thread."""

import json
import queue
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import takewhile
from typing import Any
from uuid import uuid4

from botocore.config import Config
from botocore.exceptions import ClientError, EndpointConnectionError, HTTPClientError

from standins import Json
from standins.cloudformation import Stack
from standins.credentials import boto_client
from standins.lambda_events import abandoned_batch, kinesis_event, s3_event, sqs_event
from standins.lambda_runtime import FunctionError
from standins.lambda_service import Function

PAUSE_SECONDS = 0.5
ASYNCHRONOUS_RUNS_AT_ONCE = 2
#: For Lambda it is about 4.5 MB, which is more than the stand-in for Kinesis takes.
LARGEST_RECORD_BYTES = 100_000


def seconds_of(schedule: str) -> int:
    [minutes] = re.findall(r"^rate\((\d+) minutes?\)$", schedule)
    return int(minutes) * 60


def fits_an_event(record: Json) -> bool:
    return len(record["Data"]) <= LARGEST_RECORD_BYTES


class Triggers:
    """Schedules tick `speed` times as often as the template says."""

    def __init__(self, stack: Stack, functions: list[Function], sqs: Any, speed: float) -> None:
        self._stack, self._sqs, self._speed = stack, sqs, speed
        self._functions = {stack.arn(function.name): function for function in functions}
        self._events = {arn: queue.Queue[tuple[Json, str]]() for arn in self._functions}
        self._queues = {stack.arn(it): stack.ref(it) for it in stack.of_type("AWS::SQS::Queue")}
        self._buckets = {stack.ref(k): v for k, v in stack.of_type("AWS::S3::Bucket").items()}
        self._rules = list(stack.of_type("AWS::Events::Rule").values())
        self._stopped = threading.Event()
        #: The names of the streams whose mappings are disabled.
        self.disabled: set[str] = set()

    def start(self) -> None:
        for arn, function in self._functions.items():
            for _ in range(ASYNCHRONOUS_RUNS_AT_ONCE):
                self._repeat(partial(self._run_next_event, arn), 0)
            for event in function.properties.get("Events", {}).values():
                match event["Type"], event["Properties"]:
                    case "Schedule", {"Schedule": schedule}:
                        self._schedule(schedule, {"Arn": arn})
                    case "SQS", mapping:
                        sqs = _client_in_role(function, "sqs")
                        self._repeat(partial(self._poll_queue, function, sqs, mapping), 0)
                    case other:
                        raise NotImplementedError(other)
            for mapping in self._stack.stream_mappings(function.name):
                self._follow_stream(function, mapping)
        for rule in self._rules:
            for target in rule["Targets"] if "ScheduleExpression" in rule else []:
                self._schedule(rule["ScheduleExpression"], target)

    def stop(self) -> None:
        self._stopped.set()

    def notify(self, bucket: str, key: str, is_deleted: bool = False) -> None:
        """What S3 does when an object is written or deleted."""
        listed = {"Key": key, "LastModified": datetime.now(UTC)}
        event = s3_event(bucket, listed if is_deleted else listed | {"Size": 1})
        kind = "s3:ObjectRemoved:*" if is_deleted else "s3:ObjectCreated:*"
        configuration = self._buckets.get(bucket, {}).get("NotificationConfiguration", {})
        for rule in (rule for rules in configuration.values() for rule in rules):
            filters = rule.get("Filter", {}).get("S3Key", {}).get("Rules", [])
            if rule["Event"] == kind and all(key.startswith(it["Value"]) for it in filters):
                self._send({"Arn": rule.get("Function") or rule["Queue"]}, event, "notification")
        for rule in self._rules:
            detail = rule.get("EventPattern", {}).get("detail")
            if detail and not is_deleted and bucket in detail["bucket"]["name"]:
                prefixes = tuple(match["prefix"] for match in detail["object"]["key"])
                for target in rule["Targets"] if key.startswith(prefixes) else []:
                    self._send(target, {"detail-type": "Object Created"}, "notification")

    def _repeat(self, step: Callable[[], object], seconds: float) -> None:
        """Until the step returns True. One that fails is tried again."""

        def run() -> None:
            while not self._stopped.wait(seconds):
                try:
                    if step() is True:
                        return
                except (ClientError, EndpointConnectionError, HTTPClientError, FunctionError):
                    self._stopped.wait(PAUSE_SECONDS)
                except OSError:
                    # The function's log goes with it.
                    if not self._stopped.is_set():
                        raise

        threading.Thread(target=run, daemon=True).start()

    def _schedule(self, schedule: str, target: Json) -> None:
        def tick() -> None:
            self._send(target, {"id": str(uuid4()), "detail-type": "Scheduled Event"}, "schedule")

        self._repeat(tick, seconds_of(schedule) / self._speed)

    def _send(self, target: Json, event: Json, cause: str) -> None:
        if url := self._queues.get(target["Arn"]):
            body = json.dumps(event)
            self._sqs.send_message(
                QueueUrl=url, MessageBody=body, **target.get("SqsParameters", {})
            )
        else:
            self._events[target["Arn"]].put((event, cause))

    def _run_next_event(self, arn: str) -> None:
        """A failed run is not retried, which Lambda may do."""
        with suppress(queue.Empty):
            self._functions[arn].invoke(*self._events[arn].get(timeout=PAUSE_SECONDS))

    def _poll_queue(self, function: Function, sqs: Any, mapping: Json) -> None:
        url = self._queues[mapping["Queue"]]
        messages = sqs.receive_message(
            QueueUrl=url,
            MaxNumberOfMessages=min(mapping["BatchSize"], 10),
            WaitTimeSeconds=1,
            MessageSystemAttributeNames=["All"],
        ).get("Messages")
        if not messages:
            return
        response = function.invoke(sqs_event(url, messages), "queue")
        is_heard = "ReportBatchItemFailures" in mapping.get("FunctionResponseTypes", [])
        failures = response.get("batchItemFailures", []) if is_heard else []
        for message in messages:
            if {"itemIdentifier": message["MessageId"]} not in failures:
                sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])

    def _follow_stream(self, function: Function, mapping: Json) -> None:
        kinesis, stream = _client_in_role(function, "kinesis"), mapping["Stream"].split("/")[1]
        s3 = _client_in_role(function, "s3")
        bucket = mapping["DestinationConfig"]["OnFailure"]["Destination"].split(":")[-1]
        start = {"ShardIteratorType": mapping["StartingPosition"]}
        if "StartingPositionTimestamp" in mapping:
            start["Timestamp"] = int(mapping["StartingPositionTimestamp"])
        positions: dict[str, Json] = {}
        after_empty: dict[str, str] = {}
        finished: set[str | None] = {None}

        def read(shard: str) -> bool:
            if stream in self.disabled:
                return False
            place = {"StreamName": stream, "ShardId": shard} | positions[shard]
            iterator = after_empty.pop(shard, None)
            iterator = iterator or kinesis.get_shard_iterator(**place)["ShardIterator"]
            page = kinesis.get_records(ShardIterator=iterator, Limit=int(mapping["BatchSize"]))
            if records := page["Records"]:
                records = list(takewhile(fits_an_event, records)) or records[:1]
                event = kinesis_event(stream, shard, records)
                for record in event["Records"]:
                    record["eventSourceARN"] = mapping["Stream"]
                if fits_an_event(records[0]):
                    function.invoke(event, "stream")
                else:
                    body = json.dumps(abandoned_batch(event, has_payload=False))
                    s3.put_object(Bucket=bucket, Key=f"aws/lambda/{shard}/{uuid4()}", Body=body)
                positions[shard] = {
                    "ShardIteratorType": "AFTER_SEQUENCE_NUMBER",
                    "StartingSequenceNumber": records[-1]["SequenceNumber"],
                }
            elif page.get("NextShardIterator"):
                after_empty[shard] = page["NextShardIterator"]
            else:
                finished.add(shard)
            return shard in finished

        def find_shards() -> None:
            for shard in _shards(kinesis, stream):
                parents = {shard.get("ParentShardId"), shard.get("AdjacentParentShardId")}
                if shard["ShardId"] not in positions and parents <= finished:
                    positions[shard["ShardId"]] = start
                    window = max(int(mapping["MaximumBatchingWindowInSeconds"]), PAUSE_SECONDS)
                    self._repeat(partial(read, shard["ShardId"]), window)

        self._repeat(find_shards, 2 * PAUSE_SECONDS)


def _shards(kinesis: Any, stream: str) -> Iterator[Json]:
    """boto3's paginator sends the name beside the token, which Kinesis refuses."""
    page = kinesis.list_shards(StreamName=stream)
    yield from page["Shards"]
    while "NextToken" in page:
        page = kinesis.list_shards(NextToken=page["NextToken"])
        yield from page["Shards"]


def _client_in_role(function: Function, service: str) -> Any:
    """A mapping polls with its function's role."""
    config = Config(retries={"total_max_attempts": 1})
    return boto_client(service, function.front().url, config)
