"""The manual's task pages: their commands run as they are written, and print what they show."""

import ast
import json
import re
import shutil
import subprocess
from datetime import datetime
from zoneinfo import ZoneInfo

import pyarrow.parquet as pq
import pytest

from standins.binaries import REPOSITORY, Tidemark, with_tidemark_on_path

NOT_COMPLETE = 3


def blocks(page):
    """Each block's language and text, and the output that the page shows right below it."""
    text = (REPOSITORY / "docs" / page).read_text()
    return re.findall(r"^```(\w+)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", text, re.S | re.M)


def only_block(page, language):
    [text] = [text for kind, text, _ in blocks(page) if kind == language]
    return text


def is_shown_as(printed, shown):
    """A page writes "…" for what differs from run to run, or alone on a line for any lines."""
    lines = (
        r"(?:.*\n)*" if line == "…" else ".*".join(map(re.escape, line.split("…"))) + r" *\n"
        for line in shown.splitlines()
    )
    return re.fullmatch("".join(lines), printed) is not None


class Reader:
    """Follows a page in a checkout: saves each config that it shows, and types each command."""

    def __init__(self, tidemark, page, **variables):
        self.tidemark = tidemark
        self.steps = [block for block in blocks(page) if block[0] in ("toml", "sh")]
        tidemark.environment = with_tidemark_on_path(tidemark.environment) | variables
        shutil.copytree(REPOSITORY / "examples", tidemark.folder / "examples")

    def type(self, script, status=0, **variables):
        result = subprocess.run(
            ["bash", "-ec", script],
            cwd=self.tidemark.folder,
            env=self.tidemark.environment | variables,
            capture_output=True,
            encoding="utf-8",
        )
        assert result.returncode == status, f"{script}\n{result.stdout}{result.stderr}"
        return result.stdout

    def follow(self, up_to=None):
        """Goes on through the first block that has the text `up_to`, or else to the page's end."""
        while self.steps:
            language, text, shown = self.steps.pop(0)
            if language == "toml":
                self.tidemark.configure(text)
            else:
                status = re.search(r"# exits (\d)\n$", text)
                printed = self.type(text, int(status[1]) if status else 0)
                assert not shown or is_shown_as(printed, shown), f"{text}\n{printed}"
                self.tidemark.environment |= re.findall(r"^export (\w+)=(\S+)$", text, re.M)
            if up_to and up_to in text:
                return
        assert up_to is None, f"the page has no step with {up_to!r}"


def totals(tidemark):
    return sorted((row["id"], row["total"]) for row in tidemark("scan", "shop.orders"))


def test_a_bad_transform_is_fixed_and_its_dead_letter_mended(aws, stream, tmp_path):
    tidemark = Tidemark(tmp_path, aws.environment())
    reader = Reader(tidemark, "fix-a-transform.md", STREAM_NAME=stream)
    reader.follow(up_to="tidemark drain")
    history = tidemark("snapshots", "shop.orders")
    reader.follow(up_to="tidemark check")
    assert tidemark("snapshots", "shop.orders") == history

    reader.follow()
    right = [(1, "25.00"), (2, "24.00"), (4, "4.99"), (5, "20.00")]
    assert totals(tidemark) == right
    assert tidemark("dead-letters", "list") == []

    # The page says that neither of these doubles the mended order, or loses it.
    tidemark("dead-letters", "resubmit", "mended.jsonl")
    assert totals(tidemark) == right
    tidemark("rebuild", "shop.orders", "--stream", stream)
    assert totals(tidemark) == right


def users_in_files(tidemark):
    """Whether or not a snapshot has the file."""
    files = map(pq.read_table, (tidemark.folder / "lake").rglob("*.parquet"))
    rows = (row for file in files for row in file.to_pylist())
    return {row["user_id"] for row in rows if "user_id" in row}


def test_a_person_is_erased_once_the_tag_is_dropped(tidemark):
    reader = Reader(tidemark, "erase-a-person.md")
    reader.follow(up_to="--dry-run")
    assert len(tidemark("scan", "shop.orders")) == 4
    assert len(tidemark("dead-letters", "list")) == 1

    reader.follow(up_to="# exits 1")
    assert sorted(row["id"] for row in tidemark("scan", "shop.orders")) == [1, 3, 5]
    assert tidemark("dead-letters", "list") == []
    assert "u1042" in users_in_files(tidemark)

    reader.follow()
    assert users_in_files(tidemark) == {"u1007", "u1311"}


@pytest.fixture
def waiting(tidemark):
    """A reader of the page on waiting, whose 1 March is not complete yet."""
    reader = Reader(tidemark, "wait-for-yesterday.md", LAKE="lake")
    reader.follow(up_to="# exits 3")
    return reader


def test_the_airflow_sensors_command_asks_to_be_retried_until_the_local_day_is_complete(waiting):
    dag = ast.parse(only_block("wait-for-yesterday.md", "python"))
    calls = (node for node in ast.walk(dag) if isinstance(node, ast.Call))
    [call] = (call for call in calls if ast.unparse(call.func) == "BashSensor")
    sensor = {keyword.arg: keyword.value for keyword in call.keywords}
    template, retry = map(ast.literal_eval, [sensor["bash_command"], sensor["retry_exit_code"]])

    def command(day):
        end = datetime(2026, 3, day + 1, tzinfo=ZoneInfo("Europe/Berlin"))
        return template.replace("{{ data_interval_end }}", str(end))

    waiting.type(command(day=1), retry)
    waiting.type(command(day=1), retry, LAKE="no-lake-yet")
    waiting.follow()
    assert waiting.type(command(day=1)).split()[::2] == ["shop.orders", "shop.clicks"]
    waiting.type(command(day=2), retry)


def test_the_script_starts_dbt_only_when_every_table_is_complete(waiting):
    saved = waiting.tidemark.folder / "build-yesterday.sh"
    saved.write_text(only_block("wait-for-yesterday.md", "bash"))
    script = f'dbt() {{ echo "dbt $*"; }}; export -f dbt; bash {saved.name}'
    day = {"TODAY": "2026-03-02", "WAIT": "1s"}
    order = json.dumps({"type": "order", "at": "2026-03-01T23:01:00Z"})
    waiting.tidemark("ingest", "-", "--config", "examples/shop.toml", stdin=order)
    assert waiting.type(script, NOT_COMPLETE, **day) == ""

    waiting.follow(up_to="<<'END'")
    assert waiting.type(script, **day).endswith("\ndbt build --vars {today: '2026-03-02'}\n")
    # By default it waits for the real yesterday, which the sample never reaches.
    waiting.type(script, NOT_COMPLETE, WAIT="1s")


@pytest.mark.parametrize("page", ["keyed-tables.md", "mirroring.md"])
def test_the_opening_example_leaves_the_one_row_that_it_shows(tidemark, page):
    Reader(tidemark, page).follow(up_to="tidemark sql")


def test_the_opening_example_of_the_guarantees_reads_all_of_the_first_of_march(tidemark):
    reader = Reader(tidemark, "guarantees.md")
    printed = reader.type(only_block("guarantees.md", "sh"))
    [snapshot] = tidemark("snapshots", "shop.orders")
    assert f"\n{snapshot['snapshot_id']}\n" in f"\n{printed}"
    assert printed.count("2026-03-01T") == 3
