"""Checks Signature Version 4, as the services do."""

import hashlib
import hmac
import re
from urllib.parse import quote

from standins.credentials import ACCESS_KEY, REGION, SECRET_KEY
from standins.http_server import Request

AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=([^/]+)/([^,]+), ?SignedHeaders=([^,]+), ?Signature=(\w+)"
)


def is_signed_for(service: str, request: Request) -> bool:
    """Whether the dummy credentials signed exactly this request, for this service."""
    match = AUTHORIZATION.fullmatch(request.headers.get("Authorization", ""))
    if not match:
        return False
    access_key, scope, header_names, signature = match.groups()
    time = request.headers.get("X-Amz-Date", "")
    if (access_key, scope) != (ACCESS_KEY, f"{time[:8]}/{REGION}/{service}/aws4_request"):
        return False

    path, _, query = request.path.partition("?")
    canonical = [
        request.method,
        quote(path),
        "&".join(sorted(query.split("&"))),
        *(f"{n}:{' '.join(request.headers.get(n, '').split())}" for n in header_names.split(";")),
        "",
        header_names,
        hashlib.sha256(request.body).hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{SECRET_KEY}".encode()
    for part in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{time}\n{scope}\n{digest}"):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == signature
