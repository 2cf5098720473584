"""Prints nDCG@10 of each search mode, and how often a document's title finds it first.

usage: search_quality.py TIDEMARK INDEX QUERIES.jsonl.gz [DOCUMENTS.jsonl.gz]

Run it in the folder of the config and the lake, with the index built. Each line of QUERIES has a
`query`, and the keys of the `relevant` rows. A row ranks where its best chunk does. The figures
are computed here from what `search` prints, and `index eval` must agree with them. Each line of
DOCUMENTS has an `id` and a `title`.
"""

import gzip
import json
import math
import subprocess
import sys
from statistics import mean
from typing import Any

DEPTH = 10


def ndcg(keys: list[str], relevant: set[str]) -> float:
    gains = [1 / math.log2(rank + 2) for rank in range(DEPTH)]
    ranked = zip(gains, dict.fromkeys(keys), strict=False)
    return sum(gain for gain, key in ranked if key in relevant) / sum(gains[: len(relevant)])


def read(path: str) -> list[Any]:
    with gzip.open(path) as lines:
        return [json.loads(line) for line in lines]


def search(tidemark: str, index: str, mode: str, limit: int, queries: list[str]) -> list[list[str]]:
    command = [tidemark, "search", index, "-", "--mode", mode, "--limit", str(limit), "--json"]
    output = subprocess.check_output(command, input="".join(q + "\n" for q in queries).encode())
    return [[hit["key"] for hit in json.loads(line)["hits"]] for line in output.splitlines()]


def main(tidemark: str, index: str, queries_path: str, documents_path: str | None = None) -> None:
    queries = read(queries_path)
    evaluated = subprocess.check_output([tidemark, "index", "eval", index, queries_path, "--json"])
    for line in map(json.loads, evaluated.splitlines()):
        mode = line["mode"]
        answers = search(tidemark, index, mode, 100, [query["query"] for query in queries])
        pairs = zip(answers, queries, strict=True)
        score = mean(ndcg(keys, set(query["relevant"])) for keys, query in pairs)
        print(f"{mode}: {score:.4f}, recall {line['recall']:.4f}, MRR {line['mrr']:.4f}")
        if not math.isclose(score, line["ndcg"]):
            sys.exit(f"`index eval` says {line['ndcg']:.4f}")

    if documents_path:
        titled = [document for document in read(documents_path) if document["title"].strip()]
        answers = search(tidemark, index, "hybrid", 1, [document["title"] for document in titled])
        firsts = sum(keys == [it["id"]] for keys, it in zip(answers, titled, strict=True))
        print(f"first for its title: {firsts} of {len(titled)}")


if __name__ == "__main__":
    if len(sys.argv) not in (4, 5):
        sys.exit(__doc__)
    main(*sys.argv[1:])
