"""Bedrock's `InvokeModel` for Titan's and Cohere's models: their checks, with made-up vectors.

Point AWS_ENDPOINT_URL_BEDROCK_RUNTIME at `url`. Texts that share words get similar vectors.
"""

import hashlib
import json
import math
import re
import threading
from typing import Any
from urllib.parse import unquote

from standins.http_server import JSON_TYPE, HttpServer, Request, Response, answer
from standins.signature import is_signed_for

MODEL = "amazon.titan-embed-text-v2:0"
TITAN_V1 = "amazon.titan-embed-text-v1"
COHERE_V3 = ("cohere.embed-english-v3", "cohere.embed-multilingual-v3")
COHERE_V4 = "cohere.embed-v4:0"
MAX_CHARACTERS = 50_000
MAX_TOKENS = 8192


def refusal(status: int, code: str, message: str) -> Response:
    body = json.dumps({"message": message}).encode()
    return Response(status, body, JSON_TYPE | {"x-amzn-ErrorType": code})


def tokens(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+|\S", text.lower())


def embedding(text: str, dimensions: int, model: str = MODEL) -> list[float]:
    """Two models put a word in different places."""
    vector, salt = [0.001] * dimensions, "" if model == MODEL else model
    for token in tokens(text):
        digest = hashlib.sha256((salt + token).encode()).digest()
        vector[int.from_bytes(digest[:4]) % dimensions] += 1
    return vector


def unit(vector: list[float]) -> list[float]:
    length = math.hypot(*vector)
    return [value / length for value in vector]


def malformed(problem: str) -> str:
    return f"Malformed input request: {problem}, please reformat your input and try again."


def titan_violation(model: str, body: Any) -> str | None:
    options = {"dimensions", "normalize", "embeddingTypes"} if model == MODEL else set()
    if not isinstance(body, dict) or not isinstance(text := body.get("inputText"), str):
        return malformed("#: required key [inputText] not found")
    if unknown := body.keys() - {"inputText", *options}:
        return malformed(f"#: extraneous key [{min(unknown)}] is not permitted")
    if body.get("dimensions", 1024) not in (256, 512, 1024):
        return malformed("#/dimensions: not a valid enum value")
    if not isinstance(body.get("normalize", True), bool):
        return malformed("#/normalize: expected type: Boolean")
    if not text:
        return malformed("expected minLength: 1, actual: 0")
    if len(text) > MAX_CHARACTERS:
        return malformed(f"expected maxLength: {MAX_CHARACTERS}, actual: {len(text)}")
    if (count := len(tokens(text))) > MAX_TOKENS:
        return (
            f"400 Bad Request: Too many input tokens. Max input tokens: {MAX_TOKENS}, "
            f"request input token count: {count} "
        )
    return None


def cohere_violation(model: str, body: Any) -> str | None:
    is_v4 = model == COHERE_V4
    choices: dict[str, tuple[object, ...]] = {
        "input_type": ("search_document", "search_query", "classification", "clustering"),
        "truncate": ("NONE", "LEFT", "RIGHT") if is_v4 else ("NONE", "START", "END"),
        "embedding_types": (["float"],),
    } | ({"output_dimension": (256, 512, 1024, 1536)} if is_v4 else {})
    for key in ("texts", "input_type"):
        if not isinstance(body, dict) or key not in body:
            return malformed(f"#: required key [{key}] not found")
    for key in body.keys() - {"texts"}:
        if key not in choices:
            return malformed(f"#: extraneous key [{key}] is not permitted")
        if body[key] not in choices[key]:
            return malformed(f"#/{key}: not a valid enum value")
    if not isinstance(body["texts"], list) or [type(text) for text in body["texts"]] != [str]:
        return malformed("#/texts: this stand-in takes one text")
    [text] = body["texts"]
    if not is_v4 and len(text) > 2048:
        return malformed(f"#/texts/0: expected maxLength: 2048, actual: {len(text)}")
    if body.get("truncate") == "NONE" and len(tokens(text)) > (128_000 if is_v4 else 512):
        return "Invalid parameter combination. Please check and try again."
    return None


def text_of(body: dict[str, Any]) -> str:
    return str(body["texts"][0] if "texts" in body else body["inputText"])


def reply(model: str, body: dict[str, Any]) -> dict[str, Any]:
    text = text_of(body)
    if model == TITAN_V1:
        return {"embedding": embedding(text, 1536, model), "inputTextTokenCount": len(tokens(text))}
    if model == MODEL:
        vector = embedding(text, body.get("dimensions", 1024))
        vector = unit(vector) if body.get("normalize", True) else vector
        by_type = {"embeddingsByType": {"float": vector}}
        return {"embedding": vector, "inputTextTokenCount": len(tokens(text))} | by_type
    dimensions = body.get("output_dimension", 1536 if model == COHERE_V4 else 1024)
    vectors = [unit(embedding(text, dimensions, model))]
    common = {"id": "1", "texts": [text]}
    if "embedding_types" in body:
        return {"response_type": "embeddings_by_type", "embeddings": {"float": vectors}, **common}
    return {"response_type": "embeddings_floats", "embeddings": vectors, **common}


class BedrockServer(HttpServer):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        #: Each request that was answered with a vector, and so was paid for.
        self.paid: list[dict[str, Any]] = []
        self.calls = 0
        #: Every call whose number is a multiple of this is throttled.
        self.throttle_every: int | None = None
        #: A text that holds this is refused.
        self.refuse_text: str | None = None
        #: By a part of a text: the error that such a text always gets. "" is part of every text.
        self.errors: dict[str, Response] = {}
        self.deny_access = False

    @property
    def texts(self) -> list[str]:
        return [text_of(body) for body in self.paid]

    def respond(self, request: Request) -> Response:
        if not is_signed_for("bedrock", request):
            return refusal(403, "InvalidSignatureException", "The signature does not match.")
        if self.deny_access:
            return refusal(403, "AccessDeniedException", "You don't have access to the model.")
        models = {f"/model/{it}/invoke": it for it in (MODEL, TITAN_V1, *COHERE_V3, COHERE_V4)}
        if request.method != "POST" or not (model := models.get(unquote(request.path))):
            return refusal(400, "ValidationException", "The provided model identifier is invalid.")
        if request.headers.get("Content-Type") != "application/json":
            return refusal(400, "ValidationException", "The provided Content Type is invalid.")
        with self._lock:
            self.calls += 1
            if self.throttle_every and self.calls % self.throttle_every == 0:
                return refusal(429, "ThrottlingException", "Too many requests, please wait.")

        body = json.loads(request.body)
        violation = cohere_violation if model.startswith("cohere.") else titan_violation
        if message := violation(model, body):
            return refusal(400, "ValidationException", message)
        text = text_of(body)
        for part, error in self.errors.items():
            if part in text:
                return error
        if self.refuse_text and self.refuse_text in text:
            return refusal(400, "ValidationException", "400 Bad Request: The input is invalid.")

        self.paid.append(body)
        return answer(200, reply(model, body))
