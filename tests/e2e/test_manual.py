"""The manual: its examples run as they are written, and nothing is missing from it."""

import json
import re
import shutil
import subprocess
import sys

from standins.binaries import REPOSITORY, with_tidemark_on_path
from test_task_pages import Reader, is_shown_as
from test_task_pages import blocks as blocks_with_output


def blocks(page, language):
    text = (REPOSITORY / "docs" / page).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def run(command, folder, environment):
    result = subprocess.run(
        command, cwd=folder, env=with_tidemark_on_path(environment), capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_quick_start_gives_what_it_says_and_pyiceberg_reads_its_lake(tidemark):
    shutil.copytree(REPOSITORY / "examples", tidemark.folder / "examples")
    script = "".join(blocks("quick-start.md", "sh"))
    printed = run(["bash", "-ec", script], tidemark.folder, tidemark.environment)
    assert "records: 2, rows: 1, dead letters: 1" in printed
    assert " 1. T-101 " in printed
    shown = "…\n".join(shown for _, _, shown in blocks_with_output("quick-start.md") if shown)
    assert is_shown_as(printed, f"…\n{shown}…"), printed

    tidemark.folder /= "trial"
    assert [row["id"] for row in tidemark("scan", "support.tickets")].count("T-112") == 1
    assert tidemark("dead-letters", "list") == []
    [day] = tidemark("scan", "support.tickets_by_day")
    assert (day["window_start"], day["tickets"]) == ("2026-03-01T00:00:00Z", 8)
    [example] = blocks("querying.md", "python")
    assert run([sys.executable, "-c", example], tidemark.folder, tidemark.environment) == "8\n"


def test_the_first_example_of_a_record_gives_the_row_that_it_shows(tidemark):
    Reader(tidemark, "records.md").follow(up_to="tidemark try")


def test_the_mirroring_example_takes_a_whole_database(tidemark):
    config = blocks("mirroring.md", "toml")[0].replace("audit_log", "logbook")
    config = config.replace('order_items" = ["order_id", "line_no"]', 'berths" = ["quay", "slot"]')
    tidemark.configure(config)
    [outcome] = tidemark("ingest", REPOSITORY / "tests/debezium/captures/postgres.schema.jsonl.gz")
    # One more table has a key of its own.
    [cause] = {letter["cause"] for letter in tidemark("dead-letters", "list")}
    assert cause.endswith("say so in keys")
    assert outcome["rows"] > 100


def test_the_view_of_local_days_gives_the_documented_start_and_date(tidemark):
    [view] = [block for block in blocks("views.md", "toml") if "timezone" in block]
    tidemark.configure(f"[[table]]\nname = 'shop.orders'\nevent_time = 'at'\n{view}")
    times = ["2026-03-01T23:00:00Z", "2026-03-02T22:59:59Z", "2026-03-02T23:00:00Z"]
    tidemark("ingest", "-", stdin="".join(json.dumps({"at": time}) + "\n" for time in times))
    [date] = re.findall(r"`(date\(.*?)`", (REPOSITORY / "docs/views.md").read_text())
    assert tidemark(
        "sql", f"select window_start, {date} as day, orders from shop.orders_by_day"
    ) == [{"window_start": "2026-03-01T23:00:00Z", "day": "2026-03-02", "orders": 2}]


def test_the_config_for_several_streams_gives_each_table_its_own(tidemark):
    [config] = [block for block in blocks("config.md", "toml") if "$stream" in block]
    tidemark.configure(config)
    [click] = tidemark("try", "-", "--stream", "clicks-eu", stdin='{"id":1}')
    assert (click["table"], click["row"]["region"]) == ("shop.clicks", "eu")


def test_the_manual_has_every_command(tidemark):
    listed = tidemark.run("--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    commands = {line.split()[0] for line in listed.split("\n")} - {"help"}
    manual = (REPOSITORY / "docs/commands.md").read_text()
    assert {name for name in commands if not re.search(f"`{name}[ `]", manual)} == set()
    assert "sql" in commands


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?]\(docs/(.*?)\)", (REPOSITORY / "README.md").read_text(), re.M)
    assert sorted(listed) == sorted(page.name for page in REPOSITORY.glob("docs/*.md"))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading_that_exist():
    def is_dead(page, link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return not target.exists() or (anchor and anchor not in anchors(target))

    pages = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"]\(([^):]+)\)", prose(page))]
    assert links
    assert [(page.name, link) for page, link in links if is_dead(page, link)] == []
