"""Prints nDCG@10 of each search mode, for an index that is already built.

usage: search_quality.py TIDEMARK INDEX QUERIES.jsonl.gz

Run it in the folder of the config and the lake. Each line of QUERIES has a `query`, and the keys
of the `relevant` rows. A row ranks where its best chunk does.
"""

import gzip
import json
import math
import subprocess
import sys
from statistics import mean

DEPTH = 10


def ndcg(keys: list[str], relevant: set[str]) -> float:
    gains = [1 / math.log2(rank + 2) for rank in range(DEPTH)]
    ranked = zip(gains, dict.fromkeys(keys), strict=False)
    return sum(gain for gain, key in ranked if key in relevant) / sum(gains[: len(relevant)])


def main(tidemark: str, index: str, queries_path: str) -> None:
    with gzip.open(queries_path) as lines:
        queries = [json.loads(line) for line in lines]
    texts = "".join(query["query"] + "\n" for query in queries).encode()
    for mode in ("keyword", "vector", "hybrid"):
        command = [tidemark, "search", index, "-", "--mode", mode, "--limit", "20", "--json"]
        answers = map(json.loads, subprocess.check_output(command, input=texts).splitlines())
        scores = [
            ndcg([hit["key"] for hit in answer["hits"]], set(query["relevant"]))
            for query, answer in zip(queries, answers, strict=True)
        ]
        print(f"{mode}: {mean(scores):.4f}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
