"""The handles that name things. Each can be passed to another process, which opens it anew."""

from __future__ import annotations

import contextlib
import numbers
import os
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._frames import ArrayReservation, Reservation
from ._sources import Consumer, List, Reader, Replies, Requester, Subscriber

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike
    from typing_extensions import Self

    from ._types import Fields, Message, Policy, Seconds, Start


def _store_name(name: str | os.PathLike[str]) -> bytes:
    # A Path is always a path, although Path("./shop") has lost its slash.
    return os.fsencode(os.path.abspath(name) if isinstance(name, os.PathLike) else name)


def _whole(capacity: Any) -> Any:
    """People write 1e9. The compiled module checks whatever is not such a number."""
    if not isinstance(capacity, numbers.Real) or isinstance(capacity, numbers.Integral):
        return capacity
    if not float(capacity).is_integer():
        raise ValueError(f"`capacity` must be a whole number of bytes, but is {capacity}")
    return int(float(capacity))


class Store(_native.StoreBase):
    """A directory of streams, lists, strings and channels that processes share."""

    def __init__(
        self,
        name: str | os.PathLike[str],
        *,
        mode: int = 0o600,
        group: str | None = None,
        sync: Literal["always", "never"] | Seconds | None = None,
    ) -> None:
        """Opens the store, creating it if absent.

        A bare name is a folder under /dev/shm, and anything else is a path. `mode` and `group`
        are for a new store's files. On a disk, `sync` says how soon a write gets there: by default
        before the call returns.
        """
        super().__init__(_store_name(name), mode, group, sync)
        self.path = self._path()
        """The store's directory."""
        self.closed = False
        self._access = {"mode": mode, "group": group}
        self._closers: weakref.WeakKeyDictionary[Any, Callable[[Any], None]]
        self._closers = weakref.WeakKeyDictionary()

    def close(self) -> None:
        """Closes the store and the handles that it has given, which ends the loops over them.

        Entries and arrays that have been read stay valid.
        """
        if self.closed:
            return
        self.closed = True
        self._close()
        while self._closers:
            with contextlib.suppress(KeyError):  # The last handle has just been collected.
                handle, close = self._closers.popitem()
                close(handle)
        _native._move_entries_to_private_memory()

    def _adopt(self, handle: object, close: Callable[[Any], None]) -> None:
        self._closers[handle] = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def stream(
        self,
        name: str | bytes,
        *,
        capacity: float | None = None,
        policy: Policy | None = None,
        groups: Iterable[str | bytes] = (),
    ) -> Stream:
        """The stream of this name, created if absent.

        `capacity` is in bytes, and `policy` says what an add does when that is reached. Each
        replaces a default, whichever process gives it. After that a smaller capacity is ignored,
        and another policy is refused; `set_capacity` and `set_policy` change them. `groups`
        are created if absent, so that none of them loses entries by starting late.
        """
        return Stream(self, self._stream(name, _whole(capacity), policy, groups))

    def find_stream(self, name: str | bytes) -> Stream | None:
        """As `stream`, but creates nothing."""
        found = self._find_stream(name)
        return None if found is None else Stream(self, found)

    def list(self, name: str | bytes, *, capacity: float | None = None) -> List:
        """The list of this name, which exists while it has elements. `capacity` is in bytes."""
        return List(self, name, _whole(capacity))

    def keys(self) -> Keys:
        """Strings, expiry, and the calls that take a key of any type."""
        return Keys(self)

    def subscriber(
        self,
        *channels: str | bytes,
        patterns: Iterable[str | bytes] = (),
        capacity: float | None = None,
    ) -> Subscriber:
        """A new subscriber. `capacity` is the bytes for messages that it has yet to receive."""
        subscriber = Subscriber(self, _whole(capacity))
        for channel in channels:
            subscriber.subscribe(channel)
        for pattern in [patterns] if isinstance(patterns, str | bytes) else patterns:
            subscriber.subscribe_pattern(pattern)
        return subscriber

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path, self._access)

    def __repr__(self) -> str:
        return f"Store({self.path!r})"


def _reopen(path: str, access: dict[str, Any]) -> Store:
    return Store(path, **access)


def _find_stream(store: Store, name: str) -> Stream:
    if (stream := store.find_stream(name)) is None:
        raise _native.StreamDeletedError(f"the stream {name!r} in {store.path!r} has gone")
    return stream


def _find_group(stream: Stream, name: str) -> Group:
    if (group := stream.find_group(name)) is None:
        raise _native.NoSuchGroupError(f"the group {name!r} of {stream.name!r} has gone")
    return group


def remove_store(name: str | os.PathLike[str], *, force: bool = False) -> None:
    """Deletes a store. Without `force`, raises InUseError if it is open or has unconsumed work."""
    _native._remove_store(_store_name(name), force)


class Stream(_native.StreamBase):
    """An ordered log of entries, from `Store.stream`."""

    def __init__(self, store: Store, opened: _native.StreamBase) -> None:
        super().__init__(opened)
        self.store, self.name = store, self._name()
        self._replies: Replies | None = None
        store._adopt(self, Stream._close)

    def reader(self, start: Start = "oldest") -> Reader:
        """Reads from 'oldest', 'newest' or 'now', after an ID, or from a time on."""
        return Reader(self, start)

    def group(self, name: str | bytes, start: Start = "oldest") -> Group:
        """The consumer group of this name. If it is absent, it is created at `start`."""
        return Group(self, self._group(name, start))

    def find_group(self, name: str | bytes) -> Group | None:
        """As `group`, but creates nothing."""
        found = self._find_group(name)
        return None if found is None else Group(self, found)

    def reserve(
        self,
        size: int,
        *,
        fields: Fields | None = None,
        align: int = 8,
        max_length: int | None = None,
        block: Seconds = 0.0,
    ) -> Reservation:
        """Room for a payload to fill in place, aligned to a power of two up to 4096.

        The entry has `fields`, and then the payload. The other options are those of `add`.
        """
        return Reservation(self, size, fields or (), align, max_length, block)

    def reserve_array(
        self,
        shape: int | Sequence[int],
        dtype: DTypeLike,
        *,
        fields: Fields | None = None,
        align: int = 64,
        max_length: int | None = None,
        block: Seconds = 0.0,
    ) -> ArrayReservation:
        """As `reserve`, for a NumPy array that `Entry.array` gives back."""
        return ArrayReservation(self, shape, dtype, fields, align, max_length, block)

    def add_array(
        self,
        array: ArrayLike,
        fields: Fields | None = None,
        *,
        align: int = 64,
        max_length: int | None = None,
        block: Seconds = 0.0,
    ) -> _native.Id:
        """Adds one copy of an array, which need not be contiguous."""
        import numpy as np  # Only arrays need it.

        source = np.asarray(array)
        if source is not array and isinstance(array, np.ma.MaskedArray):
            raise TypeError("the array's mask would be lost; add `array.filled()` instead")
        room = ArrayReservation(self, source.shape, source.dtype, fields, align, max_length, block)
        try:
            np.copyto(room.array, source)
            return room.commit()
        finally:
            room.abandon()

    def request(self, message: Message, *, timeout: Seconds = 5.0) -> _native.Entry | None:
        """Adds a request, and waits for a worker's `Job.reply`. None after the timeout."""
        return _native._request(self, message, timeout)

    async def request_async(
        self, message: Message, *, timeout: Seconds = 5.0
    ) -> _native.Entry | None:
        """As `request`, but waits on the event loop. Any number of tasks may do so at once."""
        if (replies := self._replies) is None or not replies.serves_running_loop():
            replies = self._replies = Replies(self.requester())
        return await replies.request(message, timeout)

    def requester(self) -> Requester:
        """For several requests in flight at once."""
        return Requester(self)

    def __bool__(self) -> bool:
        return True  # Even if it is empty, so that `if store.find_stream(name)` works.

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_stream, (self.store, self.name)

    def __repr__(self) -> str:
        return f"<Stream {self.name!r} in {self.store.path!r}>"


class Group(_native.GroupBase):
    """A consumer group, from `Stream.group`. Each entry goes to one of its consumers."""

    def __init__(self, stream: Stream, opened: _native.GroupBase) -> None:
        super().__init__(opened)
        self.stream, self.name = stream, self._name()
        stream.store._adopt(self, Group._close)

    def consumer(self, name: str | bytes) -> Consumer:
        """The consumer of this name, created if absent."""
        return Consumer(self, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_group, (self.stream, self.name)

    def __repr__(self) -> str:
        return f"<Group {self.name!r} of {self.stream.name!r}>"


class Keys(_native.KeysBase):
    """A store's one namespace of strings, streams and lists, from `Store.keys`."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.store = store
        store._adopt(self, Keys._close)

    def __reduce__(self) -> tuple[Any, ...]:
        return Keys, (self.store,)


class Observer(_native.ObserverBase):
    """Looks at a store from outside. It creates nothing, and needs only permission to read."""

    def __init__(self, name: str | os.PathLike[str]) -> None:
        super().__init__(_store_name(name))

    def __reduce__(self) -> tuple[Any, ...]:
        return Observer, (self.path,)
