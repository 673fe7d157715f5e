"""Entries that are filled in place."""

from __future__ import annotations

import contextlib
import inspect
import math
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _native

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from ._types import Fields, Seconds


class _Room(_native.ReservationBase):
    id: _native.Id | None = None
    """The entry's ID, once it is committed."""

    def _find_lent(self) -> tuple[bool, bool]:
        """Whether the lent array is in a variable, and whether other threads can read that."""
        return False, False

    def commit(self) -> _native.Id:
        """Adds the entry. If a writable view of it is still alive, this adds a copy."""
        self.id = self._commit(*self._find_lent())
        return self.id

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None and self._is_open():
                self.commit()
        finally:
            self.abandon()


class Reservation(_Room):
    """Room for one payload, from `Stream.reserve`.

    `with` gives the bytes to fill, and commits them unless the block raises.
    """

    _entered: memoryview | None = None

    @property
    def payload(self) -> memoryview:
        """The bytes to fill, with whatever they held before."""
        return memoryview(self._view())

    def shrink(self, size: int) -> None:
        """Keeps only the first `size` bytes."""
        self._shrink(size)

    def commit(self) -> _native.Id:
        """Adds the entry. If a writable view of it is still alive, this adds a copy."""
        if self._entered is not None:
            with contextlib.suppress(BufferError):
                self._entered.release()
            self._entered = None
        return super().commit()

    def __enter__(self) -> memoryview:
        self._entered = self.payload
        return self._entered


class ArrayReservation(_Room):
    """Room for one array, from `Stream.reserve_array`.

    `with` gives the array to fill, and commits it unless the block raises. After that the array
    is read-only.
    """

    _lent_id: int | None = None

    def __init__(
        self,
        stream: _native.StreamBase,
        shape: int | Sequence[int],
        dtype: DTypeLike,
        fields: Fields | None,
        align: int,
        max_length: int | None,
        block: Seconds,
    ) -> None:
        from . import _arrays  # Only arrays need NumPy.

        kind = _arrays.plain_dtype(dtype)
        self._shape, self._dtype = _arrays.dimensions(shape) + kind.shape, kind.base
        own = list(fields.items() if hasattr(fields, "items") else fields or ())  # type: ignore[union-attr]
        if any(name in ("dtype", "shape", b"dtype", b"shape") for name, _ in own):
            raise ValueError("the fields 'dtype' and 'shape' are the array's; name yours otherwise")
        size = math.prod(self._shape) * self._dtype.itemsize
        described = [*own, *_arrays.describe(self._shape, self._dtype)]
        super().__init__(stream, size, described, align, max_length, block)
        self._over = _arrays.over

    @property
    def array(self) -> NDArray[Any]:
        """The array to fill, with whatever its memory held before."""
        return self._over(self._view(), self._shape, self._dtype)

    def __enter__(self) -> NDArray[Any]:
        array = self.array.view()
        self._lend(array)
        self._lent_id = id(array)
        return array

    def _find_lent(self) -> tuple[bool, bool]:
        """A count of references cannot tell a variable from a wrapper that could still write."""
        if self._lent_id is None:
            return False, False
        frame = sys._getframe(2)  # The caller of commit().
        if frame.f_code is _Room.__exit__.__code__ and frame.f_back is not None:
            frame = frame.f_back
        variables, code = frame.f_locals, frame.f_code
        is_found = self._lent_id in map(id, variables.values())
        if not code.co_flags & inspect.CO_OPTIMIZED:  # A module or a class, not a function.
            return is_found, True
        cells = code.co_cellvars + code.co_freevars
        is_shared = self._lent_id in map(id, map(variables.get, cells))
        if sys.version_info < (3, 13):
            variables.clear()  # This is a copy, which the frame would keep.
        return is_found, is_shared
