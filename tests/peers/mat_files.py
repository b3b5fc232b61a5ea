"""Writes MATLAB's level 5 files, compressed, as data sets ship them."""

import struct
import zlib
from pathlib import Path

CELL, STRUCT, TEXT, DOUBLE = 1, 2, 4, 6
FIELD_BYTES = 16


def element(kind: int, content: bytes) -> bytes:
    if 0 < len(content) <= 4:
        return struct.pack("<HH4s", kind, len(content), content)
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)


def matrix(value: object, name: str = "") -> bytes:
    """A text, a number, or a list of numbers, of texts or of dicts."""
    items = value if isinstance(value, list | str) else [value]
    if isinstance(items, str):
        kind, content = TEXT, element(4, items.encode("utf-16-le"))
    elif isinstance(items[0], dict):
        names = b"".join(field.encode().ljust(FIELD_BYTES, b"\0") for field in items[0])
        kind, content = STRUCT, element(5, struct.pack("<i", FIELD_BYTES)) + element(1, names)
        content += b"".join(matrix(field) for item in items for field in item.values())
    elif isinstance(items[0], str):
        kind, content = CELL, b"".join(map(matrix, items))
    else:
        kind, content = DOUBLE, element(2, bytes(items))
    head = element(6, struct.pack("<II", kind, 0)) + element(5, struct.pack("<ii", 1, len(items)))
    return element(14, head + element(1, name.encode()) + content)


def write_mat(path: Path, **variables: object) -> None:
    packed = [zlib.compress(matrix(value, name)) for name, value in variables.items()]
    body = b"".join(struct.pack("<II", 15, len(each)) + each for each in packed)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\1IM" + body)
