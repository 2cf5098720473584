"""Starts MiniStack, in its own environment, with layers for custom runtimes.

MiniStack unpacks a layer only for Python and Node.js. Each function here gets its layers in a
folder that takes the place of /opt in its variables.
"""

import io
import tempfile
import zipfile
from typing import Any

from ministack.app import main
from ministack.services import lambda_svc

without_layers = lambda_svc._provided_worker_env


def with_layers(function: dict[str, Any], *rest: object) -> dict[str, str]:
    opt, variables = tempfile.mkdtemp(), without_layers(function, *rest)
    for layer in function.get("Layers") or []:
        zipfile.ZipFile(io.BytesIO(lambda_svc._resolve_layer_zip(layer))).extractall(opt)
    own = function.get("Environment", {}).get("Variables", {})
    return dict(variables) | {it: opt + own[it][4:] for it in own if own[it].startswith("/opt/")}


if __name__ == "__main__":
    lambda_svc._provided_worker_env = with_layers
    main()
