"""Saves Office files, and changes their parts for what their libraries cannot write."""

import io
import zipfile
from collections.abc import Callable
from typing import Any


def saved(document: Any) -> bytes:
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def with_part(file: bytes, name: str, change: Callable[[bytes], bytes]) -> bytes:
    """A part that is not there yet begins empty."""
    with zipfile.ZipFile(io.BytesIO(file)) as archive:
        parts = {each: archive.read(each) for each in archive.namelist()}
    parts[name] = change(parts.get(name, b""))
    changed = io.BytesIO()
    with zipfile.ZipFile(changed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for each, content in parts.items():
            archive.writestr(each, content)
    return changed.getvalue()


def replaced(file: bytes, name: str, old: str, new: str) -> bytes:
    def replace(content: bytes) -> bytes:
        assert old.encode() in content
        return content.replace(old.encode(), new.encode(), 1)

    return with_part(file, name, replace)
