"""A JSON document with arrays in it, as one checksummed file."""

import io
import json
import math
import os
import re
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuforest.storage import ModelFileError, require
from gpuforest.storage.atomic import replacing

MAGIC = b"\x89GPF\r\n\x1a\n"
VERSION = 2
ARRAY_TYPE = re.compile(r"\|(b1|[iu]1|S[1-9]\d*)|<([iuf][248]|[Mm]8\[\d*[A-Za-z]{1,2}\])")

_PREFIX = struct.Struct("<8sQQQ")  # MAGIC, the version, the file's length, the document's
_CHECKSUM = struct.Struct("<I")
_ALIGNMENT = 8

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class Given:
    """A value of the user's. A file holds its description, and a pickle the very object."""

    value: Any
    describe: Callable[[Any], Any] | None = None


def write_document(path: FilePath, document: dict[str, Any]) -> None:
    with replacing(path) as file:
        for part in _parts(document, lambda given: given.describe(given.value)):
            file.write(part)


def pack_document(document: dict[str, Any]) -> tuple[bytes, list[Any]]:
    """Return the contents of a file for a pickle, and beside them each Given value."""
    values: list[Any] = []

    def refer_to(given: Given) -> dict[str, int]:
        values.append(given.value)
        return {"$given": len(values) - 1}

    return b"".join(_parts(document, refer_to)), values


def _parts(document: dict[str, Any], stand_in: Callable[[Any], Any]) -> Iterator[Any]:
    arrays: list[np.ndarray] = []

    def set_aside(array: np.ndarray | Given) -> Any:
        if isinstance(array, Given):
            return stand_in(array)
        array = array.astype(array.dtype.newbyteorder("<"), copy=False)
        arrays.append(array.ravel().view(np.uint8))
        return {"$array": array.dtype.str, "shape": array.shape}

    text = json.dumps(document, default=set_aside, allow_nan=False, separators=(",", ":")).encode()
    parts: list[Any] = []
    for part in (text, *arrays):
        parts += [part, bytes(-len(part) % _ALIGNMENT)]
    length = _PREFIX.size + sum(map(len, parts)) + _CHECKSUM.size
    checksum = 0
    for part in (_PREFIX.pack(MAGIC, VERSION, length, len(text)), *parts):
        yield part
        checksum = zlib.crc32(part, checksum)
    yield _CHECKSUM.pack(checksum)


def read_document(source: FilePath | bytes, given: Sequence[Any] = ()) -> Any:
    """Return the document in a file, or in what `pack_document` returned.

    Its arrays are views of the whole file, so copy those that you keep.
    """
    body, text_length = _read_body(source)
    end = text_length + -text_length % _ALIGNMENT

    def put_back(item: dict[str, Any]) -> Any:
        nonlocal end
        if given and "$given" in item:
            return Given(given[item["$given"]])
        if "$array" not in item:
            return item
        require(ARRAY_TYPE.fullmatch(item["$array"]), "an array has an unknown type")
        require(all(type(n) is int and n >= 0 for n in item["shape"]), "an array has no shape")
        start, size = end, math.prod(item["shape"]) * np.dtype(item["$array"]).itemsize
        end += size + -size % _ALIGNMENT
        require(end <= len(body), "an array runs past the end of the file")
        return body[start : start + size].view(item["$array"]).reshape(item["shape"])

    document = json.loads(body[:text_length].tobytes(), object_hook=put_back)
    require(end == len(body), "its arrays do not fill the file")
    return document


def _read_body(source: FilePath | bytes) -> tuple[np.ndarray, int]:
    """Return the bytes between the prefix and the checksum, and the document's length."""
    with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        prefix = file.read(_PREFIX.size)
        length, text_length = _check_prefix(prefix, size)
        body = np.empty(length - _PREFIX.size - _CHECKSUM.size, np.uint8)
        file.readinto(body.data)
        if file.read() != _CHECKSUM.pack(zlib.crc32(body.data, zlib.crc32(prefix))):
            raise ModelFileError("is damaged: its checksum does not match its contents.")
    return body, text_length


def _check_prefix(prefix: bytes, size: int) -> tuple[int, int]:
    if not prefix:
        raise ModelFileError("is empty, so it is not a gpuforest model.")
    if not MAGIC.startswith(prefix[: len(MAGIC)]):
        hint = " It may be a pickle, which load() never runs." if prefix[0] == 0x80 else ""
        raise ModelFileError(f"is not a gpuforest model, as save() writes them.{hint}")
    if size < _PREFIX.size + _CHECKSUM.size:
        raise ModelFileError(f"is truncated: it has only {size} bytes.")
    _, version, length, text_length = _PREFIX.unpack(prefix)
    if version > VERSION:
        raise ModelFileError(
            f"has format version {version}, which is newer than this release reads ({VERSION}). "
            "Upgrade gpuforest."
        )
    if size != length:
        fault = "truncated" if size < length else "damaged"
        raise ModelFileError(f"is {fault}: it has {size:,} bytes, and was written with {length:,}.")
    require(version, "it has no format version")
    return length, text_length
