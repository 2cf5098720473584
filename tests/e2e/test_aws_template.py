"""template.yaml against the code, the Makefile and the manual."""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from release import FUNCTIONS, sam_build
from standins.binaries import REPOSITORY, Tidemark, binary
from standins.cloudformation import MAPPING, Stack, owner_of, template
from standins.credentials import ACCOUNT, REGION, isolated_environment
from standins.iam import Role
from standins.process import installed
from standins.triggers import seconds_of

FUNCTION = "AWS::Serverless::Function"
STACK = Stack("tidemark", DocumentsTable="documents")
KEY = f"arn:aws:kms:{REGION}:{ACCOUNT}:key/1"
STREAM = f"arn:aws:kinesis:{REGION}:{ACCOUNT}:stream/orders"
OTHERS = [f"{STREAM}-{number}" for number in range(1, 5)]
SECRET = f"arn:aws:secretsmanager:{REGION}:{ACCOUNT}:secret:prod/tidemark-AbCdEf"
VPC = {"SubnetIds": "subnet-0a,subnet-0b", "SecurityGroupIds": "sg-0c"}
START, LATER = "1772323200", "1772409600"
SCRIPTS = ("scripts/pack-schemas", "scripts/compile")
OPTIONS = [
    {"ExistingStreamArn": STREAM},
    {"ExistingBucket": "ours", "ExistingBucketPrefix": "data/lake"},
    {"CreateGlueDatabase": "false"},
    {"OtherGlueDatabases": "shop,kb"},
    {"SearchTarget": "off"},
    {
        "SearchTarget": "domain",
        "SearchDomainEndpoint": "https://d",
        "SearchDomainArn": "arn:aws:es:r:1:domain/d",
    },
    {"SearchReaderArn": "reader"},
    {"DocumentsTable": "documents"},
    {"DocumentsTable": "documents", "ExistingDocumentsBucket": "files"},
    {"KmsKeyArn": KEY},
    {"LakeFormation": "registered"},
    {"GlueCatalogId": ACCOUNT, "TableBucketArn": "arn:aws:s3tables:r:1:bucket/b"},
    {"Monitoring": "off"},
    {"OtherStreamArns": ",".join(OTHERS)},
    {"OtherStreamArns": f",{OTHERS[1]}"},
    {"EnhancedFanOut": "true", "StartingTimestamp": START, **VPC},
]
WITH_SCHEMAS = """
[[table]]
name = "shop.visits"
stream = "visits"
schema_file = "./visit.avsc"

[[table]]
name = "shop.orders"
stream = "orders"
schema_file = "protos/shop/order.proto"
"""
SCHEMAS = {
    "visit.avsc": '{"type": "record", "name": "Visit", "fields": []}',
    "protos/shop/order.proto": """syntax = "proto3"; import "line.proto";
        import "google/type/money.proto"; // import "old.proto";
        /* Once:
        import "older.proto"; */
        message Order { Line line = 1; google.type.Money total = 2; }""",
    "protos/shop/line.proto": """syntax = "proto3"; import public 'common/unit.proto';
        message Line { Unit unit = 1; }""",
    "protos/common/unit.proto": 'syntax = "proto3"; enum Unit { PIECE = 0; }',
}


def read(path):
    return (REPOSITORY / path).read_text()


def checkout(folder, files):
    """What a build needs of the repository, and these files."""
    for path, text in {"scripts/pack-schemas": "", **files}.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    for path in ("Makefile", "samconfig.toml", *SCRIPTS):
        shutil.copy(REPOSITORY / path, folder / path)


def contents(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {file.relative_to(folder).as_posix(): file.read_text() for file in files}


def test_the_template_is_what_its_parts_make():
    subprocess.run([sys.executable, REPOSITORY / "scripts/make-template", "--check"], check=True)


def test_every_function_is_built_deployed_and_has_a_role_and_a_sample():
    assert sorted(tomllib.loads(read("CargoLambda.toml"))["build"]["bin"]) == FUNCTIONS
    assert sorted({owner_of(name).lower() for name in STACK.of_type(FUNCTION)}) == FUNCTIONS
    for name in FUNCTIONS:
        assert Role(STACK, name.title()).allows("logs:PutLogEvents", STACK.arn("Logs"))
        assert (REPOSITORY / "events" / f"{name}.json").exists()


def test_no_two_options_leave_a_reference_to_a_resource_that_is_not_made():
    for first, second in itertools.combinations_with_replacement(OPTIONS, 2):
        stack = Stack("tidemark", **first | second)
        for name, resource in stack.resources.items():
            assert stack.properties(name)
            needed = resource.get("DependsOn", [])
            assert {*([needed] if isinstance(needed, str) else needed)} <= stack.resources.keys()
        assert stack.outputs["Lake"].startswith("s3://")


def test_a_stack_of_the_first_release_keeps_what_holds_its_data():
    """CloudFormation replaces a resource whose logical id or name changes."""
    assert STACK.outputs["Lake"] == f"s3://tidemark-{ACCOUNT}-{REGION}"
    assert STACK.ref("Database") == "support"
    assert STACK.properties("Collection") == {
        "Name": "tidemark",
        "Type": "VECTORSEARCH",
        "CollectionGroupName": "tidemark",
    }
    assert STACK.properties("Stream")["RetentionPeriodHours"] == "24"
    assert {"DocumentsBucket", "DocumentsQueue"} <= STACK.resources.keys()
    # SAM's name for the event Records of the function Writer, which made it then.
    [(name, mapping)] = STACK.of_type(MAPPING).items()
    assert (name, mapping["EventSourceArn"]) == ("WriterRecords", STACK.arn("Stream"))
    assert "StartingPositionTimestamp" not in mapping
    for name in [*STACK.of_type("AWS::S3::Bucket"), "Database", "Logs"]:
        resource = STACK.resources[name]
        assert resource["DeletionPolicy"] == "RetainExceptOnCreate"
        assert resource["UpdateReplacePolicy"] == "Retain"


def test_search_that_is_off_makes_nothing():
    stack = Stack("tidemark", SearchTarget="off", SearchReaderArn="reader")
    assert [name for name in stack.resources if re.search("Search|Index|Collection", name)] == []


def test_every_bucket_queue_and_topic_refuses_plain_http():
    stack = Stack("tidemark", DocumentsTable="documents", AlarmEmail="ops@example.com")
    for kind in ("AWS::S3::Bucket", "AWS::SQS::Queue", "AWS::SNS::Topic"):
        guarded = {
            name
            for policy in stack.of_type(f"{kind}Policy").values()
            for name in policy.get("Queues") or policy.get("Topics") or [policy["Bucket"]]
            for statement in policy["PolicyDocument"]["Statement"]
            if (statement["Effect"], statement["Condition"])
            == ("Deny", {"Bool": {"aws:SecureTransport": "false"}})
        }
        assert guarded == set(map(stack.ref, stack.of_type(kind)))


def test_a_key_encrypts_all_that_holds_records_or_secrets_and_every_role_may_use_it():
    stack = Stack("tidemark", DocumentsTable="documents", KmsKeyArn=KEY)
    functions = stack.of_type(FUNCTION)
    for name in [*stack.of_type("AWS::S3::Bucket"), *functions, "Stream"]:
        assert KEY in json.dumps(stack.properties(name)), name
    assert json.loads(stack.properties("CollectionEncryption")["Policy"])["KmsARN"] == KEY
    assert all(Role(stack, name).allows("kms:Decrypt", KEY) for name in functions)


def test_roles_reach_only_the_lakes_prefix_and_the_named_databases():
    stack = Stack("tidemark", **OPTIONS[1], OtherGlueDatabases="shop,kb")
    writer, glue = Role(stack, "Writer"), f"arn:aws:glue:{REGION}:{ACCOUNT}:table"
    keys = ("data/lake/tables/a", "tables/a", "data/lake/indexes/a")
    allowed = [key for key in keys if writer.allows("s3:PutObject", f"arn:aws:s3:::ours/{key}")]
    assert allowed == ["data/lake/tables/a"]
    names = ("support", "shop", "kb", "shop2", "payroll")
    allowed = [name for name in names if writer.allows("glue:UpdateTable", f"{glue}/{name}/t")]
    assert allowed == ["support", "shop", "kb"]


@pytest.mark.parametrize(
    ("parameters", "seconds"),
    [
        ({}, "10"),
        ({"Freshness": "60s"}, "25"),
        ({"Freshness": "5s"}, "1"),
        ({"Freshness": "60s", "BatchWindowSeconds": 0}, "0"),
    ],
)
def test_the_batch_window_goes_by_freshness_unless_it_is_given(parameters, seconds):
    [mapping] = Stack("windows", **parameters).stream_mappings("Writer")
    assert mapping["MaximumBatchingWindowInSeconds"] == seconds


def test_the_triggers_are_those_that_the_code_relies_on():
    [mapping] = STACK.stream_mappings("Writer")
    in_order_without_end = {
        "StartingPosition": "TRIM_HORIZON",
        "ParallelizationFactor": 1,
        "MaximumRetryAttempts": -1,
        "MaximumRecordAgeInSeconds": -1,
        "BisectBatchOnFunctionError": False,
    }
    assert in_order_without_end.items() <= mapping.items()
    destination = mapping["DestinationConfig"]["OnFailure"]["Destination"]
    assert Role(STACK, "Writer").allows("s3:PutObject", f"{destination}/*")

    [longest] = re.findall(
        r"LONGEST_TICK.*from_secs\((\d+)", read("shared/stages/committer/src/policy.rs")
    )
    assert seconds_of(STACK.properties("CommitterSchedule")["ScheduleExpression"]) < int(longest)
    [minutes] = re.findall(
        r"MAINTAIN_EVERY.*from_mins\((\d+)", read("shared/stages/maintainer/src/lib.rs")
    )
    schedule = STACK.properties("Maintainer")["Events"]["Tick"]["Properties"]["Schedule"]
    assert seconds_of(schedule) == int(minutes) * 60
    assert STACK.properties("TableWorker")["Events"]["Tables"]["Properties"]["BatchSize"] == 1
    queues = {"Committer": "Doorbell", "TableWorker": "WorkersQueue", "Loader": "DocumentsQueue"}
    for function, queue in queues.items():
        assert STACK.properties(queue)["VisibilityTimeout"] > STACK.properties(function)["Timeout"]


@pytest.mark.parametrize("places", ["0", "0,1,2,3", "0,,2", ",,,3"])
def test_each_other_stream_is_read_watched_and_allowed_as_the_first_is(places):
    listed = [place and OTHERS[int(place)] for place in places.split(",")]
    stack = Stack(
        "tidemark", ExistingStreamArn=STREAM, OtherStreamArns=",".join(listed), ShardCount=2
    )
    streams = [STREAM, *filter(None, listed)]
    [first] = STACK.stream_mappings("Writer")
    assert stack.stream_mappings("Writer") == [first | {"Stream": arn} for arn in streams]
    # A mapping whose stream changes is replaced, so a stream keeps its place's resource.
    assert list(stack.of_type(MAPPING))[1:] == [
        f"OtherStream{number}Records" for number, arn in enumerate(listed, 1) if arn
    ]
    for name in ("Writer", "Committer", "Maintainer"):
        grants = {it for it in Role(stack, name).granted if it.action.startswith("kinesis:")}
        grants.discard(("kinesis:ListStreams", "*"))
        actions = {grant.action for grant in grants}
        assert actions and grants == set(itertools.product(actions, streams)), name
    [widget, *_] = json.loads(stack.properties("Dashboard")["DashboardBody"])["widgets"]
    watched = [line[3] for line in widget["properties"]["metrics"] if line[0] == "AWS/Kinesis"]
    assert watched == [arn.partition("/")[2] for arn in streams]


def test_fan_out_reads_each_stream_through_a_consumer_with_the_same_settings():
    streams = {"OtherStreamArns": f",{STREAM}", "StartingTimestamp": START}
    plain, fanned = (Stack("tidemark", **streams, EnhancedFanOut=it) for it in ("false", "true"))
    pairs = list(
        zip(plain.stream_mappings("Writer"), fanned.stream_mappings("Writer"), strict=True)
    )
    assert len(pairs) == 2
    for polling, subscribing in pairs:
        consumer = subscribing.pop("Stream")
        assert consumer.startswith(polling.pop("Stream") + "/consumer/")
        assert polling == subscribing
        assert (polling["StartingPosition"], polling["StartingPositionTimestamp"]) == (
            "AT_TIMESTAMP",
            START,
        )
        for action in ("kinesis:SubscribeToShard", "kinesis:DescribeStreamConsumer"):
            assert Role(fanned, "Writer").allows(action, consumer)
            assert not Role(plain, "Writer").allows(action, consumer)


def test_no_update_can_move_the_start_past_records_that_are_not_yet_read():
    choices = list(itertools.product(["", START, LATER], ["false", "true"]))
    stacks = {it: Stack("a", StartingTimestamp=it[0], EnhancedFanOut=it[1]) for it in choices}
    for old, new in itertools.product(choices, repeat=2):
        if old[0] == new[0]:
            made = ["WriterFanOut"] if (old[1], new[1]) == ("false", "true") else []
            assert stacks[new].new_mappings(stacks[old]) == made
        else:
            with pytest.raises(ValueError, match="WriterRecords: the mapping already exists"):
                stacks[new].new_mappings(stacks[old])
    # So the update fails before either of these has the new start.
    resources = stacks[START, "true"].resources
    assert resources["WriterFanOut"]["DependsOn"] == "WriterRecords"
    assert "WriterRecords" in json.dumps(resources["Committer"]["Metadata"])


def test_what_starts_a_function_that_needs_the_bucket_waits_for_it():
    for name in ("WriterRecords", "CommitterSchedule", "Maintainer"):
        assert '{"!Ref": "Bucket"}' in json.dumps(STACK.resources[name].get("Metadata")), name


def test_a_vpc_takes_every_function_and_a_boundary_every_role():
    boundary = f"arn:aws:iam::{ACCOUNT}:policy/boundary"
    stack = Stack("tidemark", DocumentsTable="documents", PermissionsBoundaryArn=boundary, **VPC)
    network = {"SubnetIds": ["subnet-0a", "subnet-0b"], "SecurityGroupIds": ["sg-0c"]}
    for name, function in stack.of_type(FUNCTION).items():
        assert function["VpcConfig"] == network and "VpcConfig" not in STACK.properties(name)
        assert Role(stack, name).allows("ec2:CreateNetworkInterface", "*")
        assert not Role(STACK, name).allows("ec2:CreateNetworkInterface", "*")
    for each, expected in ((stack, boundary), (STACK, None)):
        roles = each.of_type("AWS::IAM::Role").values()
        assert {role.get("PermissionsBoundary") for role in roles} == {expected}


@pytest.mark.parametrize(
    ("parameter", "variable"),
    [
        ("RedactionSecret", "TIDEMARK_REDACT_SECRET"),
        ("RegistrySecret", "TIDEMARK_REGISTRY_SECRET"),
        ("CatalogSecret", "TIDEMARK_CATALOG_SECRET"),
    ],
)
def test_a_secret_comes_from_secrets_manager_or_from_its_hidden_parameter(parameter, variable):
    def value(plain="", arn=""):
        given = {parameter: plain, f"{parameter}Arn": arn}
        stack = Stack("tidemark", DocumentsTable="documents", **given)
        functions = [it for name, it in stack.of_type(FUNCTION).items() if name != "Checker"]
        [value] = {it["Environment"]["Variables"].get(variable) for it in functions} - {None}
        return value

    assert (value(), value("no-secret"), value("hunter2")) == ("", "", "hunter2")
    for arn in (SECRET, f"{SECRET}:SecretString:password", f"{SECRET}:SecretString:::01-ab"):
        assert value(arn=arn) == value("no-secret", arn) == "{{resolve:secretsmanager:" + arn + "}}"
    with pytest.raises(ValueError, match=f"set {parameter}=no-secret"):
        value("hunter2", SECRET)
    assert template()["Parameters"][parameter]["NoEcho"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("StartingTimestamp", "LATEST"),
        ("StartingTimestamp", f"{START}000"),
        ("StartingTimestamp", "2026-03-01"),
        ("SubnetIds", "subnet-0a"),
        ("SecurityGroupIds", "sg-0c"),
        ("RedactionSecretArn", "hunter2"),
        ("PermissionsBoundaryArn", "boundary"),
    ],
)
def test_a_parameter_that_would_not_do_what_was_meant_fails_the_deployment(name, value):
    with pytest.raises(ValueError, match=name):
        Stack("tidemark", **{name: value})


GUIDED = """
import json
from samcli.commands._utils.template import get_template_parameters
from samcli.commands.deploy.guided_context import GuidedContext
from samcli.commands.deploy.utils import sanitize_parameter_overrides

context = GuidedContext("template.yaml", "tidemark", None, None, None, None)
answers = context.prompt_parameters(get_template_parameters("template.yaml"), {}, "", "")
print("\\n" + json.dumps(sanitize_parameter_overrides(answers)))
"""


def test_the_guided_questions_give_the_default_stack_by_enter_and_three_times_no_secret():
    """SAM's own code asks them. In a new session it has no terminal to read secrets from."""
    answers = "\n" * (len(template()["Parameters"]) - 3) + "no-secret\n" * 3
    printed = subprocess.check_output(
        [installed("sam/bin/python"), "-c", GUIDED],
        input=answers,
        text=True,
        cwd=REPOSITORY,
        env=isolated_environment(),
        start_new_session=True,
    )
    guided, default = Stack("a", **json.loads(printed.split("\n")[-2])), Stack("a")
    assert guided.resources.keys() == default.resources.keys()
    assert all(guided.properties(it) == default.properties(it) for it in default.resources)


def test_no_function_gets_a_config_before_the_checker_has_passed_it():
    for name, function in STACK.of_type(FUNCTION).items():
        assert function["Layers"] == [STACK.ref("ConfigLayer")]
        assert name == "Checker" or STACK.resources[name]["DependsOn"] == "ConfigCheck"
    assert STACK.ref("ConfigLayer") in STACK.properties("ConfigCheck")["RunsAgainFor"]
    secrets = [{"RedactionSecret": "a"}, {"RedactionSecretArn": SECRET}, {"CatalogSecret": "a"}]
    for change in [*secrets, VPC, {"OtherStreamArns": STREAM}]:
        other = Stack("tidemark", DocumentsTable="documents", **change)
        assert other.properties("ConfigCheck") != STACK.properties("ConfigCheck")


@pytest.mark.parametrize(
    "streams",
    [[*OTHERS, f"{STREAM}-5"], ["", "", "", "", OTHERS[0]], ["orders"], [OTHERS[0], f" {STREAM}"]],
)
def test_a_stream_that_would_not_be_read_fails_the_deployment(streams):
    with pytest.raises(ValueError, match="OtherStreamArns does not take"):
        Stack("tidemark", OtherStreamArns=",".join(streams))


def test_the_alarm_on_expiry_goes_by_the_shortest_retention():
    def expression(**parameters):
        stack = Stack("tidemark", StreamRetentionHours=168, **parameters)
        return stack.properties("RecordsNearExpiry")["Metrics"][0]["Expression"]

    week, day = "100 * age / (3600000 * 168)", "100 * age / (3600000 * 24)"
    assert expression() == week
    assert expression(OtherStreamArns=f",{STREAM}") == f"MAX([{week}, {day}])"


def test_the_loader_may_learn_that_its_table_was_dropped_and_only_the_maintainer_deletes_letters():
    lake, functions = STACK.arn("Bucket"), STACK.of_type(FUNCTION)
    assert Role(STACK, "Loader").allows("s3:GetObject", f"{lake}/_tidemark/dropped/a.b.json")
    letter = f"{lake}/dead-letters/letters/a.json.gz"
    deleting = [name for name in functions if Role(STACK, name).allows("s3:DeleteObject", letter)]
    assert deleting == ["Maintainer"]


def test_each_variable_is_one_that_the_functions_binary_reads_and_the_manual_lists():
    manual = read("docs/deploying.md")
    stack = Stack("tidemark", DocumentsTable="documents", StartingTimestamp=START)
    for name, function in stack.of_type(FUNCTION).items():
        code = binary(owner_of(name).lower()).read_bytes()
        variables = function["Environment"]["Variables"]
        ours = variables.keys() - {"MALLOC_MMAP_THRESHOLD_", "GLIBC_TUNABLES"}
        assert [variable for variable in ours if variable.encode() not in code] == []
        assert [variable for variable in variables if f"`{variable}`" not in manual] == []


def test_the_manual_lists_every_parameter_and_output():
    manual, names = read("docs/deploying.md"), [*template()["Parameters"], *template()["Outputs"]]
    assert [name for name in names if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(("architecture", "machine"), [("x86_64", "x86_64"), ("arm64", "aarch64")])
def test_sam_build_packs_the_templates_architecture_and_the_config(tmp_path, architecture, machine):
    """A script stands in for the compiler, and writes its target as each binary."""
    text = read("template.yaml").replace("[x86_64]", f"[{architecture}]")
    schemas = SCHEMAS if architecture == "x86_64" else {}
    config = WITH_SCHEMAS if schemas else "# prod"
    sources = {f"functions/{name}/Cargo.toml": "" for name in FUNCTIONS}
    checkout(tmp_path, {"template.yaml": text, "prod.toml": config, **sources, **SCHEMAS})
    (tmp_path / "cargo").write_text(
        f"#!/bin/sh\nfor f in {' '.join(FUNCTIONS)}; do\n"
        '  mkdir -p "$8/$f" && echo "$f $6" >"$8/$f/bootstrap"\ndone\n'
    )
    (tmp_path / "cargo").chmod(0o755)
    (tmp_path / "cargo-lambda").symlink_to("cargo")
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    sam_build(tmp_path, PATH=path, TIDEMARK_CONFIG="prod.toml")
    for function in STACK.of_type(FUNCTION):
        name, package = owner_of(function).lower(), tmp_path / ".aws-sam/build" / function
        assert contents(package) == {"bootstrap": f"{name} {machine}-unknown-linux-gnu.2.28\n"}
    assert contents(tmp_path / ".aws-sam/build/ConfigLayer") == {"tidemark.toml": config, **schemas}


def pack(folder):
    """The Makefile's step for the layer, with a config in `prod`."""
    checkout(folder, {"template.yaml": ""})
    (folder / "package").mkdir()
    variables = ["TIDEMARK_CONFIG=prod/tidemark.toml", "ARTIFACTS_DIR=package"]
    command = ["make", "build-ConfigLayer", *variables]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_package_has_all_the_schema_files_that_its_config_needs(tmp_path):
    files = {"tidemark.toml": WITH_SCHEMAS, "unused.avsc": "{}", **SCHEMAS}
    checkout(tmp_path / "prod", files)
    assert pack(tmp_path).returncode == 0
    assert contents(tmp_path / "package").keys() == {"tidemark.toml", *SCHEMAS}
    Tidemark(tmp_path / "package").run("check")


@pytest.mark.parametrize("missing", SCHEMAS)
def test_a_missing_schema_file_fails_the_build(tmp_path, missing):
    checkout(tmp_path / "prod", {"tidemark.toml": WITH_SCHEMAS, **SCHEMAS})
    (tmp_path / "prod" / missing).unlink()
    result = pack(tmp_path)
    assert result.returncode != 0
    assert "there is no" in result.stderr and f"prod/{missing}" in result.stderr


def test_a_schema_file_outside_the_configs_folder_fails_the_build(tmp_path):
    config = "[[table]]\nname = 'a.b'\nschema_file = '../a.avsc'"
    checkout(tmp_path, {"prod/tidemark.toml": config, "a.avsc": "{}"})
    result = pack(tmp_path)
    assert result.returncode != 0 and "move it below the config's folder" in result.stderr


def test_only_the_writer_has_the_registries_grant_and_secret():
    stack = Stack("tidemark", DocumentsTable="documents", RegistrySecret="user:password")
    functions = stack.of_type(FUNCTION)
    allowed = [name for name in functions if Role(stack, name).allows("glue:GetSchemaVersion", "*")]
    told = [name for name, function in functions.items() if "user:password" in json.dumps(function)]
    assert allowed == told == ["Writer"]


def test_the_collection_is_capped_and_a_new_cap_replaces_nothing():
    default, smaller = Stack("tidemark"), Stack("tidemark", SearchMaxOcu=2)
    groups = [stack.properties("CollectionGroup") for stack in (default, smaller)]
    for group, most in zip(groups, (8, 2), strict=True):
        limits = group.pop("CapacityLimits")
        for kind in ("Indexing", "Search"):
            assert int(limits[f"Min{kind}CapacityInOcu"]) == 0
            assert int(limits[f"Max{kind}CapacityInOcu"]) == most
        # CloudFormation replaces a group to change any of these.
        assert group == {"Name": "tidemark", "Generation": "NEXTGEN", "StandbyReplicas": "ENABLED"}
    assert default.properties("Collection") == smaller.properties("Collection")
    with pytest.raises(ValueError, match="SearchMaxOcu"):
        Stack("tidemark", SearchMaxOcu=3)
