"""`sam deploy` updates an earlier release's stack to this one's, while records flow.

It needs that release's binaries, with its template.yaml and samconfig.toml beside them, so
`scripts/check-upgrade` runs it, and `scripts/test` does not.
"""

import os
import shlex
import shutil
from datetime import UTC, datetime
from pathlib import Path

from emulated_stack import CONFIG, PARAMETERS, EmulatedStack
from release import release, unpack
from standins.cloudformation import owner_of
from standins.ministack import MiniStack

#: A new one of these would lose records, or the trigger's place in the stream.
KEPT = ("Stream", "Bucket", "Database", "AbandonedBucket", "Doorbell", "WriterRecords")


def project_of(earlier: Path, folder: Path) -> Path:
    """One package for every function, so that its template needs no `sam build` and no edit."""
    folder.mkdir()
    for name in ("template.yaml", "samconfig.toml"):
        shutil.copy(earlier / name, folder)
    (folder / "tidemark.toml").write_text(CONFIG)
    cases = "".join(
        f"*-{name}-*) exec {shlex.quote(str(earlier / owner_of(name).lower()))} ;;\n"
        for name in ("Writer", "Committer", "TableWorker", "Maintainer", "Views", "Checker")
    )
    (folder / "bootstrap").write_text(
        '#!/bin/sh\nexport TIDEMARK_CONFIG="$LAMBDA_TASK_ROOT/tidemark.toml"\n'
        f"case $AWS_LAMBDA_FUNCTION_NAME in\n{cases}esac\nexit 1\n"
    )
    (folder / "bootstrap").chmod(0o755)
    return folder


def packages(stack: EmulatedStack) -> set[str]:
    return {code for code, _ in stack.functions().values()}


def test_each_record_is_there_once_after_an_update(tmp_path: Path) -> None:
    earlier = Path(os.environ["TIDEMARK_EARLIER_BIN_DIR"]).resolve()
    project = unpack(release(tmp_path), "aws", tmp_path)
    with MiniStack() as emulator:
        stack = EmulatedStack(emulator, tmp_path)
        emulator.deploy(project_of(earlier, tmp_path / "earlier"), **PARAMETERS)
        before, old_code = stack.resources(), packages(stack)
        with stack.records_flowing():
            stack.wait_for_the_view_to_pass(datetime.now(UTC))
            stack.deploy(project)
            # Unlike Lambda, an update here kills a committer in mid-run. Its ring would block the
            # queue until its visibility timeout.
            emulator.client("sqs").purge_queue(QueueUrl=before["Doorbell"])
            stack.wait_for_the_view_to_pass(datetime.now(UTC))
        after = stack.resources()
        assert [after[name] for name in KEPT] == [before[name] for name in KEPT]
        assert not packages(stack) & old_code
        stack.assert_each_record_is_in_the_tables_once()
        stack.assert_the_view_equals_its_query()
        result = stack.smoke()
        assert (result.returncode, result.stderr) == (0, "")
