"""One table that PyIceberg writes twice: for the embedded index, and for a real OpenSearch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
from pyiceberg.catalog import Catalog
from pyiceberg.table import Table

from standins.bedrock import BedrockServer
from standins.binaries import Tidemark
from standins.opensearch_proxy import OpenSearchProxy
from standins.sql_catalog import sql_catalog
from standins.stack import LocalAws

TARGETS = ["embedded", "opensearch"]


@dataclass
class Target:
    tidemark: Tidemark
    table: Table
    bedrock: BedrockServer | None = None

    def keys(self, index: str, query: str, *filters: str, mode: str = "keyword") -> list[str]:
        """Best first."""
        options = [f"--filter={one}" for one in filters]
        [answer] = self.tidemark("search", index, query, "--mode", mode, "--limit", 1000, *options)
        return [hit["key"] for hit in answer["hits"]]


@contextmanager
def open_target(
    target: str, aws: LocalAws, folder: Path, config: str, rows: pa.Table
) -> Iterator[Target]:
    """The config's `TABLE` holds the rows, and is not indexed yet."""
    name = f"t{uuid4().hex[:12]}"
    (folder / "tidemark.toml").write_text(config.replace("TABLE", f"{name}.docs"))
    catalog: Catalog
    if target == "embedded":
        catalog, location = sql_catalog(folder), None
    else:
        aws.client("s3").create_bucket(Bucket=name)
        catalog, location = aws.pyiceberg_catalog(), f"s3://{name}/tables/docs"
    catalog.create_namespace(name)
    table = catalog.create_table(f"{name}.docs", rows.schema, location)
    table.append(rows)
    if target == "embedded":
        yield Target(Tidemark(folder), table)
        return
    # A domain shows each write at once.
    with BedrockServer() as bedrock, OpenSearchProxy(aws.opensearch.url, "domain") as domain:
        environment = aws.environment() | {
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": bedrock.url,
            "TIDEMARK_SEARCH_ENDPOINT": domain.url,
            "TIDEMARK_SEARCH_TARGET": "domain",
        }
        yield Target(Tidemark(folder, environment, f"s3://{name}"), table, bedrock)
