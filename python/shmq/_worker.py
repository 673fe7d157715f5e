"""The loop of a group's consumer."""

from __future__ import annotations

import functools
import inspect
import logging
from collections.abc import Callable, Iterable
from math import inf
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import TYPE_CHECKING, Any

from . import _native

if TYPE_CHECKING:
    from ._types import Seconds

    Handler = Callable[[_native.Entry], object] | Callable[[_native.Entry, _native.Job], object]

_log = logging.getLogger("shmq")

# What a call returns when the function's body has not run.
_NOT_RUN = (CoroutineType, GeneratorType, AsyncGeneratorType)
_NOT_PLAIN = "a handler cannot be async or a generator; for asyncio, use `async for` on a Consumer"


def _takes_job(handler: Handler) -> bool:
    try:
        signature = inspect.signature(handler)
    except ValueError:  # Some builtins have none.
        return False
    for count in (1, 2):
        try:
            signature.bind(*range(count))
        except TypeError:
            continue
        return count == 2
    raise TypeError(f"a handler takes (entry) or (entry, job), but this one takes {signature}")


def _log_event(groups: list[_native.GroupBase], event: _native.WorkerEvent) -> None:
    # A failure has been logged with its traceback, and the handler has asked for a postponement.
    if event.kind not in ("failed", "postponed"):
        subject = f"entry {event.id}" if event.id != _native.Id() else f"{event.count} entries"
        _log.warning("worker of %s: %s %s %s", groups, subject, event.kind, event.error)


class Worker:
    """Reads an entry, calls `handler(entry)` or `handler(entry, job)`, and acknowledges it.

    It takes over from consumers whose process has died. If the handler raises an Exception, that
    is logged and the entry is tried again after `retry_delay`, which doubles up to
    `max_retry_delay`. After `max_deliveries` the entry becomes a dead letter.

    Several groups are served by priority. Entries that have the same value in the field `order_by`
    are handled one at a time, in order, by all workers together. With a `lease`, it also takes
    entries that a living consumer has had for so long. `on_event` hears of all but successes; by
    default they are logged.
    """

    def __init__(
        self,
        groups: _native.GroupBase | Iterable[_native.GroupBase],
        handler: Handler,
        *,
        name: str = "",
        max_deliveries: int = 20,
        retry_delay: Seconds = 0.25,
        max_retry_delay: Seconds = 60.0,
        lease: Seconds = inf,
        dead_letter_stream: str | None = None,
        order_by: str | None = None,
        on_event: Callable[[_native.WorkerEvent], object] | None = None,
        spin: Seconds = 20e-6,
    ) -> None:
        if isinstance(groups, _native.StreamBase):
            raise TypeError("a Worker takes a group, such as `stream.group(name)`")
        if inspect.iscoroutinefunction(handler):
            raise TypeError(_NOT_PLAIN)
        served = [groups] if isinstance(groups, _native.GroupBase) else list(groups)
        self._takes_job = _takes_job(handler)
        self._handler: Callable[..., object] = handler
        self._stop = _native._Stop()
        self._options: dict[str, Any] = {
            "groups": served,
            "name": name,
            "max_deliveries": max_deliveries,
            "retry_delay": retry_delay,
            "max_retry_delay": max_retry_delay,
            "lease": lease,
            "dead_letter_stream": dead_letter_stream,
            "order_by": order_by,
            "on_event": on_event or functools.partial(_log_event, served),
            "spin": spin,
        }
        _native._run_worker(handler=self._handle, stop=None, **self._options)  # Only checks them.

    def run(self) -> _native.WorkerStats:
        """Works until `stop`. Several threads may call it at once.

        KeyboardInterrupt and SystemExit end it too. The entry in hand then goes back to the group,
        and that delivery does not count.
        """
        return _native._run_worker(handler=self._handle, stop=self._stop, **self._options)

    def stop(self) -> None:
        """Ends every run, now or later, after the entry in hand.

        Call it from a handler, a signal handler or another thread.
        """
        self._stop.request()

    def _handle(self, entry: _native.Entry, job: _native.Job) -> bytes | None:
        """Returns the text of the handler's failure, if any."""
        try:
            result = self._handler(entry, job) if self._takes_job else self._handler(entry)
        except Exception as error:
            _log.exception("delivery %d of entry %s has failed", entry.deliveries, entry.id)
            return _describe(error).encode(errors="backslashreplace")
        if isinstance(result, _NOT_RUN):
            if isinstance(result, CoroutineType):
                result.close()
            raise TypeError(_NOT_PLAIN)
        return None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_stop": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _stop=_native._Stop())


def _describe(error: Exception) -> str:
    try:
        return f"{type(error).__name__}: {error}"
    except Exception:  # Its __str__ is the user's code too.
        return type(error).__name__
