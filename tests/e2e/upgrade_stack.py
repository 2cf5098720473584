"""`sam deploy` updates an earlier release's stack to this one's, while records flow.

It needs that release's binaries, with its template.yaml and samconfig.toml beside them, so
`scripts/check-upgrade` runs it, and `scripts/test` does not.
"""

import os
from datetime import UTC, datetime
from pathlib import Path

from emulated_stack import EmulatedStack
from standins.binaries import REPOSITORY, binary
from standins.ministack import MiniStack

#: A new one of these would lose records, or the trigger's place in the stream.
KEPT = ("Stream", "Bucket", "Database", "AbandonedBucket", "Doorbell", "WriterRecords")


def packages(emulator: MiniStack) -> set[str]:
    return {it["CodeSha256"] for it in emulator.client("lambda").list_functions()["Functions"]}


def test_each_record_is_there_once_after_an_update(tmp_path: Path) -> None:
    earlier = Path(os.environ["TIDEMARK_EARLIER_BIN_DIR"]).resolve()
    with MiniStack() as emulator:
        stack = EmulatedStack(emulator, tmp_path)
        stack.deploy(earlier, earlier)
        before, old_code = stack.resources(), packages(emulator)
        with stack.records_flowing():
            stack.wait_for_the_view_to_pass(datetime.now(UTC))
            stack.deploy(REPOSITORY, binary("writer").parent)
            # Unlike Lambda, an update here kills a committer in mid-run. Its ring would block the
            # queue until its visibility timeout.
            emulator.client("sqs").purge_queue(QueueUrl=before["Doorbell"])
            stack.wait_for_the_view_to_pass(datetime.now(UTC))
        after = stack.resources()
        assert [after[name] for name in KEPT] == [before[name] for name in KEPT]
        assert not packages(emulator) & old_code
        stack.assert_each_record_is_in_the_tables_once()
        stack.assert_the_view_equals_its_query()
        result = stack.smoke()
        assert (result.returncode, result.stderr) == (0, "")
