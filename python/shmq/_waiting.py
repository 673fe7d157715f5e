"""Loops over a handle, and waiting for one on asyncio's event loop.

These are functions, because a class that derives from a compiled one can have no second base.
"""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterator
from math import inf
from typing import Any, TypeVar

from . import _native

_Result = TypeVar("_Result")

# The longest that a task with a backlog keeps the event loop from its other tasks.
_TURN = 0.001


class MissedWarning(RuntimeWarning):
    """A loop has passed over entries or messages that were gone before it came to them."""


# Given a count and how long to wait. Loops take one item at a time, so leaving one strands none.
Read = Callable[[int, float], Any]


def _first(handle: object, batch: Any) -> Any:
    if missed := batch.missed:
        warnings.warn(f"{handle!r} fell behind and missed {missed}", MissedWarning, stacklevel=3)
    return batch[0] if batch else None


def loop(handle: Any, read: Read) -> Iterator[Any]:
    while True:
        try:
            item = _first(handle, read(1, inf))
        except ValueError:
            if handle.closed:  # Another thread may do that at any moment.
                return
            raise
        if item is not None:
            yield item
            del item  # It would hold its memory through the next wait.


async def next_async(handle: Any, read: Read) -> Any:
    item = await handle._waiter.until(handle, lambda: _first(handle, read(1, 0)))
    if item is None:
        raise StopAsyncIteration
    return item


def _with_news(batch: _Result) -> _Result | None:
    return batch if batch or batch.missed else None  # type: ignore[attr-defined]


class Waiter:
    """What the tasks that wait for one handle share."""

    def __init__(self) -> None:
        # A loop has one callback for a descriptor, so each waiting task needs a selector.
        self._idle_selectors: list[_native.SelectorBase] = []
        self._wakers: set[Callable[[], object]] = set()
        self._turn_ends = 0.0

    async def until(
        self,
        handle: Any,
        attempt: Callable[[], _Result | None],
        has_ended: Callable[[], bool] = lambda: False,
    ) -> _Result | None:
        """The first result other than None, or None once the handle is closed.

        Nothing is awaited after an attempt has succeeded, so cancelling loses nothing.
        """
        import asyncio  # It is slow to import, and whoever gets here has done so.

        if time.monotonic() > self._turn_ends:
            await asyncio.sleep(0)
            self._turn_ends = time.monotonic() + _TURN
        if handle.closed or has_ended():
            return None
        if (result := attempt()) is not None:
            return result

        if self._idle_selectors:
            selector = self._idle_selectors.pop()
        else:
            selector = _native.SelectorBase()
            selector._add(handle)
        events, is_readable = asyncio.get_running_loop(), asyncio.Event()
        descriptor = selector.fileno()

        def wake() -> None:
            events.call_soon_threadsafe(is_readable.set)

        self._wakers.add(wake)
        events.add_reader(descriptor, is_readable.set)
        try:
            while not handle.closed and not has_ended():
                if selector._wait(0) and (result := attempt()) is not None:
                    break
                is_readable.clear()
                await is_readable.wait()
        finally:
            events.remove_reader(descriptor)
            self._wakers.discard(wake)
            if not handle.closed:
                self._idle_selectors.append(selector)
        self._turn_ends = time.monotonic() + _TURN
        return result

    def close(self) -> None:
        self._idle_selectors.clear()
        for wake in list(self._wakers):
            wake()


def close(handle: Any) -> None:
    """Lets go of the handle, and ends the waits and loops of other threads and tasks on it."""
    handle._close()
    handle._waiter.close()


async def batch_async(handle: Any, read: Callable[[], _Result]) -> _Result:
    batch = await handle._waiter.until(handle, lambda: _with_news(read()))
    if batch is None:
        raise ValueError("this handle is closed")
    return batch  # type: ignore[no-any-return]
