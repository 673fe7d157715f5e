"""NumPy arrays as entries: the fields `dtype` and `shape`, and then the bytes in C order."""

from __future__ import annotations

import ast
import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from ._native import Entry

# As NumPy limits the header of a .npy file, whose parser this shares.
_LONGEST_DTYPE = 10_000


def plain_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    result = np.dtype(dtype)
    if result.hasobject:
        raise TypeError(f"dtype {result} holds Python objects, which no other process can read")
    return result


def dimensions(shape: int | Sequence[int]) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    except TypeError:
        raise TypeError(f"`shape` must be one or more integers, not {shape!r}") from None
    if any(size < 0 for size in sizes):
        raise ValueError(f"the shape {sizes} has a negative size")
    return sizes


@functools.lru_cache(maxsize=256)
def _dtype_text(dtype: np.dtype[Any]) -> str:
    if dtype.isnative and dtype.kind in "biufc":
        return dtype.name
    if dtype.kind == "V" and dtype.names is not None:
        return repr(np.lib.format.dtype_to_descr(dtype))
    if np.dtype(dtype.str) != dtype:
        raise TypeError(f"dtype {dtype} has no name that another process could read")
    return dtype.str


@functools.lru_cache(maxsize=256)
def _parse_dtype(text: bytes) -> np.dtype[Any]:
    try:
        if len(text) > _LONGEST_DTYPE:
            raise ValueError("it is too long")
        name = text.decode()
        descr: Any = ast.literal_eval(name) if name.startswith("[") else name
        return plain_dtype(np.lib.format.descr_to_dtype(descr))
    except (TypeError, ValueError, SyntaxError, IndexError, MemoryError, RecursionError) as error:
        raise ValueError(
            f"the field 'dtype' is {text[:80]!r}, which is unusable: {error}"
        ) from None


def _parse_shape(text: bytes) -> tuple[int, ...]:
    parts = [part.strip() for part in text.strip(b"()[], ").split(b",")]
    if parts == [b""]:
        return ()
    if not all(part.isdigit() for part in parts):
        raise ValueError(f"the field 'shape' is {text[:80]!r}, not sizes such as b'1080,1920,3'")
    return tuple(map(int, parts))


def describe(shape: tuple[int, ...], dtype: np.dtype[Any]) -> list[tuple[str, str]]:
    """The fields that say how to read an array's bytes."""
    return [("dtype", _dtype_text(dtype)), ("shape", ",".join(map(str, shape)))]


def over(buffer: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """An array of exactly these bytes, which keeps their owner alive."""
    needed, size = math.prod(shape) * dtype.itemsize, memoryview(buffer).nbytes
    if needed != size:
        raise ValueError(f"shape {shape} of {dtype} takes {needed} bytes; the payload has {size}")
    return np.ndarray(shape, dtype, buffer)


def from_entry(
    entry: Entry, dtype: DTypeLike | None, shape: int | Sequence[int] | None
) -> NDArray[Any]:
    """Does the work of `Entry.array`."""
    payload = entry.payload
    if dtype is not None:
        kind = plain_dtype(dtype)
    elif (text := entry.get("dtype")) is not None:
        kind = _parse_dtype(text)
    else:
        raise ValueError(f"entry {entry.id} has no field 'dtype'; pass one to array()")
    if shape is None and dtype is None and (text := entry.get("shape")) is not None:
        sizes = _parse_shape(text)
    else:
        sizes = (payload.nbytes // max(kind.itemsize, 1),)
    array = over(payload.obj, sizes, kind)
    return array if shape is None else array.reshape(shape)
