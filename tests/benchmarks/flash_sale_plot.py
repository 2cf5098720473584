"""Draws the lines that `simulate flash-sale` prints, from standard input, into the named file."""

import json
import sys
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

TARGET_SECONDS = 300
SURGE_MINUTES = (30, 60)


def draw(axes: Axes, sale: dict[str, Any]) -> None:
    policy = sale["policy"]
    name = "freshness = 5m" if policy == "Freshness" else f"every {policy['EverySeconds']} s"
    share = sale["on_time"] / sale["records"]
    axes.set_title(f"{name}: {len(sale['commits'])} snapshots, {share:.2%} on time", loc="left")
    axes.axvspan(*SURGE_MINUTES, color="0.93", label="surge")
    axes.axhline(TARGET_SECONDS, color="tab:red", linewidth=1, label="target")
    for key, style, label in (
        ("writer_lag", "-", "writers' lag"),
        ("oldest_row", "o", "a snapshot, at its oldest row's wait"),
    ):
        minutes = [seconds / 60 for seconds, _ in sale[key]]
        axes.plot(minutes, [wait for _, wait in sale[key]], style, markersize=3, label=label)
    axes.set_ylabel("seconds")


def main() -> None:
    sales = [json.loads(line) for line in sys.stdin]
    figure = Figure(figsize=(8, 7), layout="constrained")
    rows = figure.subplots(len(sales), sharex=True, sharey=True, squeeze=False)[:, 0]
    for axes, sale in zip(rows, sales, strict=True):
        draw(axes, sale)
    rows[-1].set_xlabel("minutes")
    figure.legend(*rows[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(sys.argv[1], dpi=90)


if __name__ == "__main__":
    main()
