"""Embedding models of seeded random weights, as folders."""

import json
import struct
from pathlib import Path

import numpy as np

SIZE = 8
VOCABULARY = 30_522
POSITIONS = 202


def shapes(kind: str) -> dict[str, tuple[int, ...]]:
    attention = ["self.query", "self.key", "self.value", "output.dense", "output.LayerNorm"]
    tables = {"embeddings.token_type_embeddings": (2, SIZE)}
    if kind == "mpnet":
        attention = ["attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm"]
        tables = {"encoder.relative_attention_bias": (32, 2)}
    tables["embeddings.word_embeddings"] = (VOCABULARY, SIZE)
    tables["embeddings.position_embeddings"] = (POSITIONS, SIZE)
    layer = [f"attention.{part}" for part in attention]
    layer += ["intermediate.dense", "output.dense", "output.LayerNorm"]
    found: dict[str, tuple[int, ...]] = {f"{name}.weight": it for name, it in tables.items()}
    for name in ["embeddings.LayerNorm", *(f"encoder.layer.0.{part}" for part in layer)]:
        found[f"{name}.weight"] = (SIZE,) if name.endswith("LayerNorm") else (SIZE, SIZE)
        found[f"{name}.bias"] = (SIZE,)
    return found


def write_model(folder: Path, kind: str, pooling: str, bits: int, prefix: str) -> None:
    """All but its tokenizer."""
    random, header, data = np.random.RandomState(0), {}, b""
    for name, shape in shapes(kind).items():
        values = random.uniform(-1, 1, shape).astype(f"<f{bits // 8}").tobytes()
        offsets = [len(data), len(data) + len(values)]
        header[prefix + name] = {"dtype": f"F{bits}", "shape": shape, "data_offsets": offsets}
        data += values
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    config = {
        "model_type": kind,
        "vocab_size": VOCABULARY,
        "max_position_embeddings": POSITIONS,
        "hidden_size": SIZE,
        "intermediate_size": SIZE,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "layer_norm_eps": 1e-5,
    }
    (folder / "config.json").write_text(json.dumps(config))
    modes = {"word_embedding_dimension": SIZE, f"pooling_mode_{pooling}": True}
    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "1_Pooling/config.json").write_text(json.dumps(modes))
