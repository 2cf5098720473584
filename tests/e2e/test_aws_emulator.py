"""`sam deploy` of a release's AWS archive, on an emulator that runs the functions' triggers."""

from datetime import UTC, datetime

import pytest

from emulated_stack import CONFIG, EmulatedStack
from local_lake import json_lines
from release import release, unpack
from standins.ministack import MiniStack

VIEWS_STEP = "the views have caught up with their inputs"


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    return release(tmp_path_factory.mktemp("release"))


def test_a_bad_config_reaches_no_function_and_a_good_one_changes_no_code(dist, tmp_path):
    project = unpack(dist, "aws", tmp_path)
    with MiniStack() as emulator:
        stack = EmulatedStack(emulator, tmp_path)
        stack.deploy(project)
        before = stack.functions()
        with pytest.raises(RuntimeError, match="event_tmie"):
            stack.deploy(project, CONFIG.replace("event_time", "event_tmie"))
        assert stack.functions() == before

        stack.deploy(project, CONFIG + '[[table]]\nname = "support.copies"')
        for name, (code, layers) in stack.functions().items():
            assert code == before[name][0] and layers != before[name][1]
        stack.send()
        stack.assert_each_record_is_in_the_tables_once()
        stack.wait_for("the new table", lambda: stack.ids("copies") == stack.ids("events"))


def test_a_deployed_stack_fills_its_tables_and_its_view_and_smoke_waits_for_both(dist, tmp_path):
    with MiniStack() as emulator:
        stack, functions = EmulatedStack(emulator, tmp_path), emulator.client("lambda")
        stack.deploy(unpack(dist, "aws", tmp_path))
        result = stack.smoke()
        assert (result.returncode, result.stderr) == (0, "")
        assert "support.totals is not checked, since there is no support.events" in result.stdout

        def smoke_finds_the_view_behind():
            stack.send()
            stack.assert_each_record_is_in_the_tables_once()
            return f"it is not true that {VIEWS_STEP}" in stack.smoke("--wait", 0).stderr

        views = {"FunctionName": stack.resources()["Views"]}
        functions.put_function_concurrency(**views, ReservedConcurrentExecutions=0)
        assert smoke_finds_the_view_behind()

        functions.delete_function_concurrency(**views)
        (tmp_path / "records.jsonl").write_text(json_lines(*stack.new_records()))
        with stack.records_flowing():
            started = datetime.now(UTC)
            result = stack.smoke("--send", "records.jsonl")
            assert (result.returncode, result.stderr) == (0, "")
            assert f"ok  {VIEWS_STEP}" in result.stdout
            stack.wait_for_the_view_to_pass(started)
        stack.assert_each_record_is_in_the_tables_once()
        stack.assert_the_view_equals_its_query()

        # A run that has begun may still take the next commit.
        functions.put_function_concurrency(**views, ReservedConcurrentExecutions=0)
        stack.wait_for("smoke to fail", smoke_finds_the_view_behind)
