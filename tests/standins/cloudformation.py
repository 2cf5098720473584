"""template.yaml as CloudFormation would resolve it for given parameters."""

import re
from functools import cache, cached_property
from typing import Any

import yaml

from standins import Json
from standins.binaries import REPOSITORY
from standins.credentials import ACCOUNT, REGION

MAPPING = "AWS::Lambda::EventSourceMapping"
REPLACE_A_MAPPING = ("EventSourceArn", "StartingPosition", "StartingPositionTimestamp")
NO_VALUE = object()
PSEUDO_PARAMETERS = {
    "AWS::AccountId": ACCOUNT,
    "AWS::NoValue": NO_VALUE,
    "AWS::Partition": "aws",
    "AWS::Region": REGION,
}


class _Loader(yaml.SafeLoader):  # type: ignore[misc]
    def intrinsic(self, name: str, node: Any) -> Json:
        """`!Sub x` is read as `{"!Sub": x}`."""
        if isinstance(node, yaml.ScalarNode):
            return {f"!{name}": self.construct_scalar(node)}
        return {f"!{name}": self.construct_sequence(node, deep=True)}


_Loader.add_multi_constructor("!", _Loader.intrinsic)


@cache
def template() -> Any:
    return yaml.load((REPOSITORY / "template.yaml").read_text(), _Loader)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class Stack:
    """A reference to a resource that its condition leaves out is a `KeyError`."""

    def __init__(self, name: str, **parameters: object) -> None:
        self.name = name
        declared = template()["Parameters"]
        values = {key: parameter["Default"] for key, parameter in declared.items()} | parameters
        self.parameters = {key: str(value) for key, value in values.items()}
        for key, value in self.parameters.items():
            allowed = map(str, declared[key].get("AllowedValues", [value]))
            pattern = declared[key].get("AllowedPattern", ".*")
            if value not in allowed or not re.fullmatch(pattern, value):
                raise ValueError(f"{key} does not take {value!r}")
        for rule in template()["Rules"].values():
            for assertion in rule["Assertions"] if self._resolve(rule["RuleCondition"]) else []:
                if not self._resolve(assertion["Assert"]):
                    raise ValueError(assertion["AssertDescription"])

    @cached_property
    def resources(self) -> dict[str, Json]:
        return self._existing("Resources")

    @property
    def outputs(self) -> dict[str, str]:
        outputs = self._existing("Outputs").items()
        return {key: self._resolve(output["Value"]) for key, output in outputs}

    def of_type(self, kind: str) -> dict[str, Json]:
        """Their properties, by logical id."""
        resources = self.resources.items()
        return {key: self.properties(key) for key, found in resources if found["Type"] == kind}

    def properties(self, resource: str) -> Any:
        self._resolve(self.resources[resource].get("Metadata"))
        own = self._resolve(self.resources[resource]["Properties"])
        if self.resources[resource]["Type"] != "AWS::Serverless::Function":
            return own
        shared = self._resolve(template()["Globals"]["Function"])
        variables = own.get("Environment", {}).get("Variables", {})
        variables = shared["Environment"]["Variables"] | variables
        return shared | own | {"Environment": {"Variables": variables}}

    def stream_mappings(self, function: str) -> list[Json]:
        """Those that are enabled. `Stream` is the ARN of a stream or of its consumer."""
        mappings = []
        for mapping in self.of_type(MAPPING).values():
            if mapping.pop("FunctionName") == self.ref(function):
                mappings.append({"Stream": mapping.pop("EventSourceArn"), **mapping})
        if len({mapping["Stream"] for mapping in mappings}) < len(mappings):
            raise ValueError(f"Lambda refuses a second mapping from one stream to {function}")
        return [mapping for mapping in mappings if mapping.pop("Enabled", True)]

    def new_mappings(self, before: "Stack") -> list[str]:
        """Those that an update makes. CloudFormation makes them before it deletes the old ones."""
        old, made = before.of_type(MAPPING), []
        for name, mapping in self.of_type(MAPPING).items():
            if name not in old or any(
                mapping.get(it) != old[name].get(it) for it in REPLACE_A_MAPPING
            ):
                if mapping["EventSourceArn"] in (it["EventSourceArn"] for it in old.values()):
                    raise ValueError(f"{name}: the mapping already exists")
                made.append(name)
        return made

    def physical_name(self, resource: str) -> str:
        properties = self.resources[resource]["Properties"]
        chosen = properties.get("BucketName") or properties.get("DatabaseInput", {}).get("Name")
        ending = ".fifo" if properties.get("FifoQueue") else ""
        return str(self._resolve(chosen or f"{self.name}-{resource.lower()}{ending}"))

    def arn(self, resource: str) -> str:
        name, service = (
            self.physical_name(resource),
            self.resources[resource]["Type"].split("::")[1],
        )
        if service == "S3":
            return f"arn:aws:s3:::{name}"
        folder = "stream/" if service == "Kinesis" else ""
        return f"arn:aws:{service.lower()}:{REGION}:{ACCOUNT}:{folder}{name}"

    def ref(self, name: str) -> Any:
        values = PSEUDO_PARAMETERS | {"AWS::StackName": self.name} | self.parameters
        if name in values:
            return values[name]
        if self.resources[name]["Type"] == "AWS::SQS::Queue":
            # The SDKs send it in the request's body, to the endpoint that they were given.
            return f"http://127.0.0.1/{ACCOUNT}/{self.physical_name(name)}"
        if self.resources[name]["Type"] == "AWS::Kinesis::StreamConsumer":
            return "{StreamARN}/consumer/{ConsumerName}:1772323200".format(**self.properties(name))
        return self.physical_name(name)

    def _attribute(self, path: str) -> str:
        match path.split("."):
            case [resource, "Arn"]:
                return self.arn(resource)
            case [resource, "Value"]:
                return str(self.properties(resource)["Value"])
            case [resource, "QueueName" | "CollectionEndpoint"]:
                return self.physical_name(resource)
            case ["ConfigCheck", "Result"]:
                return "passed"
            case [resource, "FunctionUrl"]:
                return self.physical_name(resource.removesuffix("Url"))
        raise KeyError(path)

    def _existing(self, section: str) -> dict[str, Json]:
        return {
            key: entry
            for key, entry in template()[section].items()
            if "Condition" not in entry or self._call("!Condition", entry["Condition"])
        }

    def _resolve(self, value: Any) -> Any:
        if isinstance(value, list):
            return [item for item in map(self._resolve, value) if item is not NO_VALUE]
        if not isinstance(value, dict):
            return value
        if len(value) == 1 and (name := next(iter(value))).startswith("!"):
            return self._call(name, value[name])
        resolved = {key: self._resolve(item) for key, item in value.items()}
        return {key: item for key, item in resolved.items() if item is not NO_VALUE}

    def _call(self, name: str, argument: Any) -> Any:
        if name == "!If":
            condition, then, otherwise = argument
            return self._resolve(then if self._call("!Condition", condition) else otherwise)
        match name, self._resolve(argument):
            case "!Condition", condition:
                return self._resolve(template()["Conditions"][condition])
            case "!Ref", target:
                return self.ref(target)
            case "!GetAtt", path:
                return self._attribute(path)
            case "!Equals", [left, right]:
                return left == right
            case "!Not", [operand]:
                return not operand
            case "!And", operands:
                return all(operands)
            case "!Or", operands:
                return any(operands)
            case "!Split", [separator, text]:
                return text.split(separator)
            case "!Join", [separator, parts]:
                return separator.join(parts)
            case "!FindInMap", [mapping, key, field]:
                return str(template()["Mappings"][mapping][key][field])
            case "!Select", [index, items]:
                return items[index]
            case "!Sub", str(text):
                return self._substitute(text, {})
            case "!Sub", [text, variables]:
                return self._substitute(text, variables)
        raise NotImplementedError(name)

    def _substitute(self, text: str, variables: dict[str, str]) -> str:
        def value(match: re.Match[str]) -> str:
            if (name := match[1]) in variables:
                return variables[name]
            return self._attribute(name) if "." in name else str(self.ref(name))

        return re.sub(r"\$\{([\w:.]+)\}", value, text)


def owner_of(function: str) -> str:
    """The function whose code and role this one has."""
    return "Committer" if function == "TableWorker" else function
