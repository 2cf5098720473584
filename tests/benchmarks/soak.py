"""Runs the whole stack on the local services, while functions are killed and services go down.

It fails unless every table, the view and the indexes end equal to the input, memory is flat,
and scripts/smoke passes.
"""

import argparse
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

from aws_workload import Workload, smoke, stack_and_config
from standins.binaries import REPOSITORY, binary
from standins.deployment import Deployment
from standins.process import wait_until
from standins.stack import LocalAws

SPEED = 10
FRESHNESS_SECONDS = 15
KEEP_SNAPSHOTS_SECONDS = 120
KILL_EVERY_SECONDS = 15
LONGEST_OUTAGE_SECONDS = 60
SETTLE_SECONDS = 420
PERIODS = 6
# From the third period to the last. The first two are for caches to fill.
ALLOWED_GROWTH, ALLOWED_GROWTH_BYTES = 1.2, 4 << 20

#: By function: its first process's bytes at each second.
Memory = dict[str, dict[int, int]]


def copy_binaries(folder: Path) -> None:
    """So that a build in the meantime changes nothing."""
    for name in ["tidemark", *(path.name for path in (REPOSITORY / "functions").iterdir())]:
        shutil.copy(binary(name), folder)
    os.environ["TIDEMARK_BIN_DIR"] = str(folder)


def paced(seconds: int) -> Iterator[int]:
    started = time.monotonic()
    for second in range(seconds):
        time.sleep(max(0, started + second - time.monotonic()))
        yield second


def outages(services: list[str], seconds: int) -> dict[int, str]:
    """Which service is down at each second: one after another, with time to recover between."""
    turn = seconds // (len(services) + 1)
    return {
        turn * place + second: service
        for place, service in enumerate(services, 1)
        for second in range(min(turn // 2, LONGEST_OUTAGE_SECONDS))
    }


def shorten_the_documents_history(deployment: Deployment, workload: Workload) -> None:
    """The loader holds its table's snapshots, and would keep a day of them. It has no entry."""
    catalog, name = deployment.aws.pyiceberg_catalog(), f"{deployment.stack.name}.documents"
    workload.set_document("first.txt", "first")
    wait_until(lambda: catalog.table_exists(name) and catalog.load_table(name).snapshots(), name)
    age = {"history.expire.max-snapshot-age-ms": str(KEEP_SNAPSHOTS_SECONDS * 1000)}
    catalog.load_table(name).transaction().set_properties(age).commit_transaction()


def split_a_shard(deployment: Deployment) -> None:
    deployment.aws.client("kinesis").split_shard(
        StreamName=deployment.outputs["StreamName"],
        ShardToSplit="shardId-000000000000",
        NewStartingHashKey=str(2**126),
    )


def run(deployment: Deployment, workload: Workload, seconds: int, rate: int, seed: int) -> Memory:
    chance, memory = random.Random(seed), defaultdict[str, dict[int, int]](dict)
    down = outages(chance.sample(sorted(deployment.services.urls), 6), seconds)
    victims = cycle(function for name, function in deployment.functions.items() if name != "Search")
    with ThreadPoolExecutor(1) as searches:
        search = searches.submit(workload.search)
        for second in paced(seconds):
            if down.get(second) != down.get(second - 1):
                print(f"{second:5} s: {down.get(second, 'no service')} is down", flush=True)
            deployment.services.down = {down[second]} if second in down else set()
            workload.send_events(rate)
            if second % 60 == 1:
                workload.send_bad_records()
            if second % 10 == 0:
                workload.change_document()
            if second % 5 == 0 and search.done():
                search = searches.submit(workload.search)
            if second % KILL_EVERY_SECONDS == KILL_EVERY_SECONDS - 1:
                next(victims).kill_after(chance.randint(1, 12))
            if second == seconds // 2:
                split_a_shard(deployment)
            for name, function in deployment.functions.items():
                if function.environments and function.environments[0].is_alive():
                    memory[name][second] = function.environments[0].allocated_bytes()
        deployment.services.down = set()
    return memory


def medians(samples: dict[int, int], seconds: int) -> list[float]:
    """0 for a period in which the process did not run."""
    periods = [
        [size for second, size in samples.items() if second * PERIODS // seconds == period]
        for period in range(PERIODS)
    ]
    return [statistics.median(sizes or [0]) for sizes in periods]


def report(deployment: Deployment, memory: Memory, seconds: int) -> list[str]:
    """Prints a line for each function, and returns what was wrong."""
    problems = []
    print(f"{'function':<11} runs kills errors  median MiB in each sixth of the time")
    for name, function in deployment.functions.items():
        sizes = medians(memory[name], seconds)
        counts = f"{function.invocations.total():4} {function.kills:5} {len(function.errors):6}"
        print(f"{name:<11} {counts}", *(f"{size / 2**20:6.1f}" for size in sizes))
        if not 0 < sizes[-1] <= max(sizes[2] * ALLOWED_GROWTH, sizes[2] + ALLOWED_GROWTH_BYTES):
            problems.append(f"{name}'s memory is not flat")
        problems += [f"{name} was denied {need}" for need in function.role.denied]
        problems += [crash[-2000:] for crash in function.crashes]
    for metric in ("FreshnessUsed", "WatermarkStall", "IndexLag", "Failures", "Losses"):
        print(f"greatest {metric}: {max(deployment.metric(metric), default=0):.0f}")
    return problems + ["the committer reported losses"] * bool(deployment.metric("Losses"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("minutes", type=int)
    parser.add_argument("--rate", type=int, default=20, help="records a second, at most 500")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--logs", type=Path, help="a folder to keep the functions' logs in")
    arguments = parser.parse_args()
    seconds = arguments.minutes * 60

    with tempfile.TemporaryDirectory(prefix="tidemark-") as name, LocalAws() as aws:
        copy_binaries(folder := Path(name))
        stack, config = stack_and_config("soak", folder, FRESHNESS_SECONDS, KEEP_SNAPSHOTS_SECONDS)
        with Deployment(aws, stack, config, SPEED) as deployment:
            workload = Workload(deployment, arguments.seed)
            shorten_the_documents_history(deployment, workload)
            memory = run(deployment, workload, seconds, arguments.rate, arguments.seed)
            ended = time.monotonic()
            differences = workload.settle(SETTLE_SECONDS)
            problems = [f"{output}: {what}" for output, what in differences.items()]
            print(f"compared {time.monotonic() - ended:.0f} s after the last record")
            for output, (expected, found) in workload.comparisons().items():
                print(f"{output}: {found.total()} of {expected.total()}")
            smoked = smoke(deployment, "--send", workload.file_of_events(10))
            print(smoked.stdout, end="")
            problems += [smoked.stderr] if smoked.returncode else []
            problems += report(deployment, memory, seconds)
            for function in deployment.functions.values() if arguments.logs else []:
                arguments.logs.mkdir(parents=True, exist_ok=True)
                (arguments.logs / f"{function.name}.log").write_text(function.log())
    if problems:
        sys.exit("FAILED\n" + "\n".join(problems))
    print("passed")


if __name__ == "__main__":
    main()
