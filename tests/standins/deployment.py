"""template.yaml, deployed on the local services."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from standins.bedrock import BedrockServer
from standins.cloudformation import Stack
from standins.function_url import FunctionUrl
from standins.lambda_service import Function
from standins.opensearch_proxy import OpenSearchProxy
from standins.role_front import Services
from standins.stack import LocalAws
from standins.triggers import Triggers

ON_DEMAND_SHARDS = 4


class Deployment:
    """`speed` shortens the schedules and the queues' visibility timeouts."""

    def __init__(self, aws: LocalAws, stack: Stack, config: Path, speed: float) -> None:
        self.aws, self.stack, self.config, self._speed = aws, stack, config, speed
        self.outputs = stack.outputs
        #: For a person's commands, which go around the roles.
        self.environment = aws.environment()

    def __enter__(self) -> Self:
        with ExitStack() as running:
            self._create_resources()
            urls = {name: getattr(self.aws, name).url for name in ("s3", "glue", "kinesis", "sqs")}
            self.services = Services(urls, lambda bucket, key: self.triggers.notify(bucket, key))
            self.functions = {
                name: Function(self.stack, name, self.services, self.config)
                for name in self.stack.of_type("AWS::Serverless::Function")
                # Only CloudFormation calls it.
                if name != "Checker"
            }
            for function in self.functions.values():
                running.callback(function.close)
            if "Search" in self.functions:
                self._start_search(running)
            functions, sqs = list(self.functions.values()), self.aws.client("sqs")
            self.triggers = Triggers(self.stack, functions, sqs, self._speed)
            running.callback(self.triggers.stop)
            self.triggers.start()
            self._running = running.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def deploy_config(self, text: str) -> None:
        self.config.write_text(text)
        for function in self.functions.values():
            function.update()

    def metric(self, name: str) -> list[float]:
        """Every value that the functions have published."""
        lines = [line for function in self.functions.values() for line in function.metric_lines()]
        return [line[name] for line in lines if name in line]

    def _start_search(self, running: ExitStack) -> None:
        bedrock = running.enter_context(BedrockServer())
        self.collection = running.enter_context(OpenSearchProxy(self.aws.opensearch.url))
        self.services.urls |= {"bedrock": bedrock.url, "aoss": self.collection.url}
        self.environment["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"] = bedrock.url
        url = running.enter_context(FunctionUrl(self.functions["Search"])).url
        self.outputs |= {"SearchEndpoint": self.collection.url, "SearchUrl": f"{url}/"}

    def _create_resources(self) -> None:
        stack, client = self.stack, self.aws.client
        for name in stack.of_type("AWS::S3::Bucket"):
            client("s3").create_bucket(Bucket=stack.ref(name))
        for name in stack.of_type("AWS::Glue::Database"):
            client("glue").create_database(DatabaseInput={"Name": stack.ref(name)})
        for name, stream in stack.of_type("AWS::Kinesis::Stream").items():
            self.aws.create_stream(stack.ref(name), int(stream.get("ShardCount", ON_DEMAND_SHARDS)))
        queues = stack.of_type("AWS::SQS::Queue")
        # A dead-letter queue comes before its source.
        for name in sorted(queues, key=lambda name: "RedrivePolicy" in queues[name]):
            timeout = round(queues[name].get("VisibilityTimeout", 30) / self._speed)
            attributes = queues[name] | {"VisibilityTimeout": timeout}
            client("sqs").create_queue(
                QueueName=stack.physical_name(name),
                Attributes={key: json.dumps(value) for key, value in attributes.items()},
            )
