"""The template's stack on MiniStack, records for it, and what it must make of them."""

import json
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from threading import Event

from pyiceberg.exceptions import NoSuchTableError

from standins import Json
from standins.binaries import REPOSITORY, with_tidemark_on_path
from standins.ministack import MiniStack

#: As in samconfig.toml.
STACK = "tidemark"
USERS = 7
CONFIG = """
freshness = "2s"
allowed_lateness = "1s"

[[table]]
name = "support.events"
event_time = "at"

[[table]]
name = "support.latest"
key = "user"
version = "id"

[[view]]
name = "support.totals"
window = "1s"
sql = "select count(*) as events, sum(e.id) as total from support.events e"
"""
#: MiniStack has no OpenSearch Serverless, and no alarms with metric math.
PARAMETERS = {"SearchTarget": "off", "Monitoring": "off", "ShardCount": 2}
PATIENCE_SECONDS = 180


class EmulatedStack:
    def __init__(self, emulator: MiniStack, folder: Path) -> None:
        self.emulator, self.folder = emulator, folder
        self.sent: list[Json] = []
        self._cloudformation = emulator.client("cloudformation")
        self._kinesis = emulator.client("kinesis")
        self._catalog = emulator.pyiceberg_catalog()
        (folder / "tidemark.toml").write_text(CONFIG)

    def deploy(self, project: Path, config: str = CONFIG) -> None:
        """`project` is a release's AWS archive, unpacked."""
        (project / "config").mkdir(exist_ok=True)
        (project / "config/tidemark.toml").write_text(config)
        self.emulator.deploy(project, **PARAMETERS)

    @cached_property
    def _stream(self) -> str:
        return self.resources()["Stream"]

    def functions(self) -> dict[str, tuple[str, list[str]]]:
        """The code and the layers of each that handles records."""
        listed = self.emulator.client("lambda").list_functions()["Functions"]
        return {
            it["FunctionName"]: (it["CodeSha256"], [layer["Arn"] for layer in it.get("Layers", [])])
            for it in listed
            if "-Checker-" not in it["FunctionName"]
        }

    def resources(self) -> dict[str, str]:
        """Their physical ids, by logical id."""
        listed = self._cloudformation.describe_stack_resources(StackName=STACK)["StackResources"]
        return {it["LogicalResourceId"]: it["PhysicalResourceId"] for it in listed}

    def smoke(self, *options: object) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [sys.executable, REPOSITORY / "scripts/smoke", STACK, *map(str, options)],
            cwd=self.folder,
            env=with_tidemark_on_path(self.emulator.environment),
            capture_output=True,
            text=True,
        )

    def new_records(self) -> list[Json]:
        """One for each user. The caller must send them."""
        now, first = datetime.now(UTC).isoformat(), len(self.sent)
        self.sent += [{"id": first + user, "user": user, "at": now} for user in range(USERS)]
        return self.sent[first:]

    def send(self) -> None:
        records = [
            {"PartitionKey": str(record["user"]), "Data": json.dumps(record)}
            for record in self.new_records()
        ]
        reply = self._kinesis.put_records(StreamName=self._stream, Records=records)
        assert reply["FailedRecordCount"] == 0

    @contextmanager
    def records_flowing(self) -> Iterator[None]:
        stop = Event()

        def produce() -> None:
            while not stop.wait(1):
                self.send()

        with ThreadPoolExecutor() as threads:
            producer = threads.submit(produce)
            try:
                yield
            finally:
                stop.set()
            producer.result()

    def rows(self, table: str) -> list[Json]:
        try:
            return list(self._catalog.load_table(f"support.{table}").scan().to_arrow().to_pylist())
        except NoSuchTableError:
            return []

    def ids(self, table: str) -> list[int]:
        return sorted(row["id"] for row in self.rows(table))

    def wait_for(self, what: str, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited {PATIENCE_SECONDS} s for {what}")
            time.sleep(1)

    def wait_for_the_view_to_pass(self, moment: datetime) -> None:
        """Records must be flowing, or the watermark waits for the committer's schedule."""

        def has_passed() -> bool:
            return any(row["window_start"] > moment for row in self.rows("totals"))

        self.wait_for(f"a window after {moment}", has_passed)

    def assert_each_record_is_in_the_tables_once(self) -> None:
        ids = [record["id"] for record in self.sent]
        self.wait_for("every record", lambda: set(self.ids("events")) >= set(ids))
        assert self.ids("events") == ids
        self.wait_for("each user's last record", lambda: self.ids("latest") == ids[-USERS:])

    def assert_the_view_equals_its_query(self) -> None:
        self.wait_for("the view to equal its query", self._view_is_right)

    def _view_is_right(self) -> bool:
        """Up to its last window. On a busy machine a record may be late, and correct a window."""
        found = self.rows("totals")
        last = max(row["window_start"] for row in found)
        windows: dict[datetime, list[int]] = {}
        for record in self.sent:
            if (start := datetime.fromisoformat(record["at"]).replace(microsecond=0)) <= last:
                windows.setdefault(start, []).append(record["id"])
        expected = Counter((start, len(ids), sum(ids)) for start, ids in windows.items())
        return Counter((it["window_start"], it["events"], it["total"]) for it in found) == expected
