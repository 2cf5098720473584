"""`tidemark mcp` on the demo's lake: what it answers, its limits, and what it cannot reach."""

import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mcp_client import agent_of
from standins.binaries import REPOSITORY, Tidemark, with_tidemark_on_path

TICKETS = "support.tickets"
MIDNIGHT = "2026-03-02T00:00:00Z"
CALLS = {
    "list_tables": {},
    "describe_table": {"table": TICKETS},
    "sql": {"query": f"select * from {TICKETS} order by body", "as_of": MIDNIGHT},
    "is_complete": {"table": TICKETS, "time": MIDNIGHT},
    "list_indexes": {},
    "search": {"index": "tickets", "query": "refund"},
    "status": {},
}
ENDLESS = "select sum(value % 7) from range(9000000000000000000)"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    tidemark = Tidemark(tmp_path_factory.mktemp("demo"))
    shutil.copy(REPOSITORY / "tidemark.toml", tidemark.folder)
    tidemark("ingest", REPOSITORY / "examples/tickets.jsonl")
    return tidemark


@pytest.fixture(scope="module")
def agent(demo):
    with agent_of(demo) as agent:
        yield agent


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_tools_are_listed_as_read_only_with_their_arguments(demo, mode):
    with agent_of(demo, mode=mode) as agent:
        tools = {tool.name: tool for tool in agent.tools()}
        assert agent("sql", query="select 1 as one")["rows"] == [{"one": 1}]
    assert tools.keys() == CALLS.keys()
    for name, tool in tools.items():
        assert tool.annotations.read_only_hint
        assert tool.input_schema["properties"].keys() >= CALLS[name].keys()
    assert tools["search"].input_schema["required"] == ["index", "query"]


@pytest.mark.parametrize("number", [0, 1])
def test_the_manuals_client_and_retriever_print_what_it_says(demo, number):
    page = (REPOSITORY / "docs/agents.md").read_text()
    script, printed = re.findall(r"```python\n(.*?)```\n\n```text\n(.*?)```", page, re.S)[number]
    environment = with_tidemark_on_path(demo.environment) | {"LANGSMITH_TRACING": "false"}
    # The client passes on only a few variables, and the model's cache may be named by another.
    script = script.replace('args=["mcp"]', 'args=["mcp"], env=dict(__import__("os").environ)')
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, cwd=demo.folder, env=environment, text=True) == printed


def test_the_tools_give_what_the_commands_give(demo, agent):
    assert agent("list_tables") == {"rows": demo("tables"), "is_truncated": False}
    assert [agent("describe_table", table="Support.Tickets")] == demo("describe", TICKETS)
    [snapshot] = demo("as-of", TICKETS, MIDNIGHT)
    assert agent("is_complete", **CALLS["is_complete"]) == {"is_complete": True} | snapshot
    found = agent(
        "search", index="tickets", query="slow", mode="KEYWORD", filters=["customer.plan!=free"]
    )
    flags = ("--mode", "keyword", "--filter", "customer.plan!=free")
    assert [found] == demo("search", "tickets", "slow", *flags)
    assert found["hits"][0]["key"] == "T-104"
    assert [line["kind"] for line in agent("status")["rows"]] == ["table", "index", "dead_letters"]
    [index] = agent("list_indexes")["rows"]
    assert (index["name"], index["fields"]) == ("tickets", ["id", "customer.plan"])


def test_what_is_not_complete_is_an_answer_with_its_reason(agent):
    answer = agent("is_complete", table=TICKETS, time="2100-01-01 00:00")
    assert answer["is_complete"] is False
    assert "its watermark is 2026-03-02" in answer["warnings"][0]
    assert "not complete" in agent.refusal(
        "sql", query=f"select 1 from {TICKETS}", as_of="2100-01-01"
    )


def test_each_call_sees_the_lake_as_it_is_with_its_drift_and_dead_letters(tidemark):
    tidemark.configure("[[table]]\nname = 'shop.orders'\nevent_time = 'at'\n")
    with agent_of(tidemark) as agent:
        assert "there is no lake" in agent.refusal("list_tables")
        tidemark("ingest", "-", stdin='{"n": 1, "at": "2026-03-01T00:00:00Z"}\n')
        tidemark("ingest", "-", stdin='{"n": "x", "at": "2026-03-03T00:00:00Z"}\n{"n": 2}\n')
        [drift] = agent("describe_table", table="shop.orders")["drift"]["paths"]
        answer = agent("is_complete", table="shop.orders", time=MIDNIGHT)
    assert drift["path"] == "n"
    assert answer["is_complete"]
    assert "dead letters that may belong" in answer["warnings"][0]


def test_a_mistake_is_named_and_any_text_stays_text(agent):
    assert 'did you mean "subject"' in agent.refusal("sql", query=f"select subjet from {TICKETS}")
    assert "`sql`" in agent.refusal("sql", sql="select 1")
    assert "hybrid" in agent.refusal("search", index="tickets", query="a", mode="best")
    assert "year" in agent.refusal("search", index="tickets", query="a", filters=["year>1"])
    assert "2026-03-01T" in agent.refusal("is_complete", table=TICKETS, time="--tag=kept")
    assert agent.refusal("sql", query="-")
    for text in ["-", "--help", "--lake=/", "refund\n\0 ", "refund " * 30_000]:
        hits = agent("search", index="tickets", query=text, mode="keyword")["hits"]
        assert [hit["key"] for hit in hits] == ["T-101"] * ("refund" in text)
    digits = "123456789012345678901234567890"
    query = f"-- a comment\nselect cast('{digits}' as decimal(38, 0)) as n"
    assert digits in agent.text("sql", {"query": query}, is_error=False)


def test_no_call_changes_the_lake_or_reads_a_file_beside_it(demo, agent):
    outside = demo.folder / "outside"
    outside.mkdir()
    pq.write_table(pa.table({"word": ["hidden"]}), outside / "file.parquet")
    (outside / "file.csv").write_text("word\nhidden\n")
    (outside / "file.json").write_text('{"word": "hidden"}\n')
    before = contents(demo.folder)

    for tool, arguments in CALLS.items():
        agent(tool, **arguments)
    statements = [
        f"drop table {TICKETS}",
        f"delete from {TICKETS}",
        f"update {TICKETS} set id = 'x'",
        f"insert into {TICKETS} select * from {TICKETS}",
        f"with gone as (delete from {TICKETS} returning *) select * from gone",
        f"select * into support.copy from {TICKETS}",
        f"create view support.v as select * from {TICKETS}",
        f"create external table t stored as csv location '{outside}/file.csv'",
        f"copy {TICKETS} to '{outside}/copy.csv'",
        f"explain analyze copy (select 1) to '{demo.folder}/lake/copy.csv'",
        "set datafusion.catalog.information_schema = true",
        f"select 1; drop table {TICKETS}",
        "select 1; select 2",
        f"select * from '{outside}/file.parquet'",
        'select * from "outside/file.csv"',
        "select * from file.csv",
        f"select * from 'file://{outside}/file.json'",
        f"select * from read_parquet('{outside}/file.parquet')",
        f"select * from read_csv('{outside}/file.csv')",
        "select * from information_schema.df_settings",
    ]
    refusals = [agent.refusal("sql", query=statement) for statement in statements]
    for name in [
        "../../../outside/file",
        f"{outside}/file",
        "--lake=outside",
        "a.b'; --",
        "",
        "\0",
    ]:
        refusals.append(agent.refusal("describe_table", table=name))
        refusals.append(agent.refusal("search", index=name, query="word"))
    refusals.append(agent.refusal("is_complete", table=TICKETS, time=MIDNIGHT, tag="kept"))
    assert [text for text in refusals if "hidden" in text or "ended with" in text] == []
    assert contents(demo.folder) == before


@pytest.mark.parametrize("files", [None, [], ["notes.txt"]])
def test_no_call_makes_a_lake_where_there_is_none(tidemark, files):
    shutil.copy(REPOSITORY / "tidemark.toml", tidemark.folder)
    if files is not None:
        (tidemark.folder / "lake").mkdir()
    for name in files or []:
        (tidemark.folder / "lake" / name).write_text("mine")
    before = contents(tidemark.folder)
    with agent_of(tidemark) as agent:
        for tool, arguments in CALLS.items():
            assert "there is no lake" in agent.refusal(tool, **arguments)
    assert contents(tidemark.folder) == before


def test_other_tables_of_the_account_and_other_catalogs_are_out_of_reach(
    aws, bucket, database, tmp_path
):
    tidemark = Tidemark(tmp_path, aws.environment(), f"s3://{bucket}/lake")
    tidemark("ingest", "-", "--table", f"{database}.ours", stdin='{"word": "open"}\n')
    rows, theirs = pa.table({"word": ["hidden"]}), f"{database}.theirs"
    catalog = aws.pyiceberg_catalog()
    catalog.create_table(theirs, rows.schema, f"s3://{bucket}/lake-of-others").append(rows)
    # Both tables' names fit the entry.
    routing = f"[[table]]\nname = '{database}.${{kind}}'\n"
    tidemark.configure(f"[[catalog]]\nname = 'account'\ntype = 'glue'\n{routing}")
    for name in (theirs, f"account.{theirs}"):
        assert tidemark("sql", f"select word from {name}") == [{"word": "hidden"}]

    with agent_of(tidemark) as agent:
        assert [table["name"] for table in agent("list_tables")["rows"]] == [f"{database}.ours"]
        assert agent("sql", query=f"select word from {database}.ours")["rows"] == [{"word": "open"}]
        for tool, arguments in [
            ("describe_table", {"table": theirs}),
            ("is_complete", {"table": theirs, "time": MIDNIGHT}),
            ("sql", {"query": f"select * from {theirs}"}),
            ("sql", {"query": f"select * from {theirs}$files"}),
            ("sql", {"query": f"select (select max(word) from {theirs}) from {database}.ours"}),
            ("sql", {"query": f"select * from account.{theirs}"}),
        ]:
            assert "is not a table of this lake" in agent.refusal(tool, **arguments)
        assert theirs not in str(agent("status"))

        tidemark("ingest", "-", stdin='{"kind": "theirs", "word": "routed"}\n')
        assert len(agent("sql", query=f"select word from {theirs}")["rows"]) == 2


def test_an_answer_stops_at_its_rows_or_bytes_and_says_so(demo):
    with agent_of(demo, "--max-rows", 3, "--max-kb", 1, "--json") as agent:
        whole = agent("sql", query="select * from range(3)")
        endless = agent("sql", query="select * from range(9000000000000000000)")
        wide = agent("sql", query="select repeat('é', 200) as text from range(3)")
        too_long = agent.refusal("search", index="tickets", query="help")
    assert (len(whole["rows"]), whole["is_truncated"]) == (3, False)
    assert (endless["rows"], endless["is_truncated"]) == (whole["rows"], True)
    assert "--max-rows" in endless["warnings"][0]
    assert (wide["rows"], wide["is_truncated"]) == ([{"text": "é" * 200}] * 2, True)
    assert "--max-kb" in wide["warnings"][0]
    assert "--max-kb" in too_long


def test_a_call_is_stopped_at_its_time_or_memory_and_the_server_goes_on(demo, tmp_path):
    with_own_tmp = Tidemark(demo.folder, demo.environment | {"TMPDIR": str(tmp_path)})
    with agent_of(with_own_tmp, "--timeout", "1s") as agent:
        assert "--timeout" in agent.refusal("sql", query=ENDLESS)
    with agent_of(with_own_tmp, "--memory-mb", 256) as agent:
        # The engine does not count the memory of a function's result.
        query = "select max(md5(repeat(cast(value as varchar), 250000))) from range(1000, 2000)"
        assert "over 256 MB" in agent.refusal("sql", query=query)
        assert agent("sql", query=f"select count(*) as n from {TICKETS}")["rows"] == [{"n": 10}]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("ending", ["cancel", "kill"])
def test_a_call_ends_when_it_is_cancelled_or_its_server_is_killed(demo, tmp_path, ending):
    def send(method, params, **more):
        message = {"jsonrpc": "2.0", "method": method, "params": params} | more
        print(json.dumps(message), file=server.stdin, flush=True)

    def wait_for_calls(count):
        listing = ["ps", "-Awwo", "args"]
        while subprocess.check_output(listing, text=True).count(f"{config} --one-call") != count:
            time.sleep(0.05)

    config = Path(shutil.copy(demo.folder / "tidemark.toml", tmp_path))
    with_own_tmp = Tidemark(demo.folder, demo.environment | {"TMPDIR": str(tmp_path)})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with with_own_tmp.start("mcp", "--timeout", "1h", "--config", config, **pipes) as server:
        client = {"name": "test", "version": "1"}
        greeting = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        send("initialize", greeting, id=1)
        assert json.loads(server.stdout.readline())["result"]["serverInfo"]["name"] == "tidemark"
        send("notifications/initialized", {})
        send("tools/call", {"name": "sql", "arguments": {"query": ENDLESS}}, id=2)
        wait_for_calls(1)
        if ending == "kill":
            server.kill()
        else:
            send("notifications/cancelled", {"requestId": 2})
        wait_for_calls(0)
        server.stdin.close()
        assert server.wait() == (-9 if ending == "kill" else 0)


def test_a_bad_config_stops_the_server_as_it_starts(tidemark):
    assert tidemark.run("mcp").stdout == ""
    assert "must name a file" in tidemark.run("mcp", "--config", "-", status=2).stderr
    tidemark.configure("[[tabel]]\n")
    assert "tabel" in tidemark.run("mcp", status=2).stderr
