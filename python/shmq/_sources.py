"""The handles that can be waited on: with a loop, in asyncio, or several at once."""

from __future__ import annotations

from collections.abc import Awaitable, Iterable, Iterator
from math import inf
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from . import _native, _waiting

if TYPE_CHECKING:
    from ._store import Group, Store, Stream
    from ._types import Message, Seconds, Start

    Member: TypeAlias = "Reader | Consumer | Subscriber | Requester | List"


_Handle = TypeVar("_Handle")

# These are methods of several classes. One that derives from a compiled class has no second base.


def _itself(self: _Handle) -> _Handle:
    return self


def _each_entry(self: Reader | Consumer) -> Iterator[_native.Entry]:
    """Waits for one after another, until the handle is closed. So does `async for`."""
    return _waiting.loop(self, self.read)


def _next_entry(self: Reader | Consumer) -> Awaitable[_native.Entry]:
    return _waiting.next_async(self, self.read)


async def _read_async(self: Reader | Consumer, count: int = 64) -> _native.Batch:
    """As `read`, but waits on the event loop, with no limit."""
    return await _waiting.batch_async(self, lambda: self.read(count))


class Reader(_native.ReaderBase):
    """Reads a stream from a position of its own, from `Stream.reader`.

    It holds no entry for itself, so a slow reader can miss some; a group misses none.
    """

    def __init__(self, stream: Stream, start: Start) -> None:
        super().__init__(stream, start)
        self._stream, self._waiter = stream, _waiting.Waiter()
        stream.store._adopt(self, Reader.close)

    close = _waiting.close
    __iter__ = _each_entry
    __aiter__ = _itself
    __anext__ = _next_entry
    read_async = _read_async

    def read_newest(self, *, block: Seconds = 0.0) -> _native.Entry | None:
        """The newest entry that it has not read, passing over all older ones."""
        while True:
            self.skip_to_newest()
            batch = self.read(1, block=block)
            if not batch.missed or batch:
                return batch[0] if batch else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Reader, (self._stream, self.position)

    def __repr__(self) -> str:
        return f"<Reader of {self._stream.name!r}>"


class Consumer(_native.ConsumerBase):
    """One named member of a group, from `Group.consumer`.

    What it reads stays pending under its name until it is acknowledged, also in a loop.
    """

    def __init__(self, group: Group, name: str | bytes) -> None:
        super().__init__(group, name)
        self._group, self._waiter = group, _waiting.Waiter()
        group.stream.store._adopt(self, Consumer._close_with_store)

    close = _waiting.close
    __iter__ = _each_entry
    __aiter__ = _itself
    __anext__ = _next_entry
    read_async = _read_async

    def _close_with_store(self) -> None:
        self.close()
        self._leave_group()

    def __reduce__(self) -> tuple[Any, ...]:
        return Consumer, (self._group, self.name)

    def __repr__(self) -> str:
        return f"<Consumer {self.name!r} of {self._group.name!r}>"


class List(_native.ListBase):
    """A queue of byte strings with two ends, from `Store.list`. First in is first out."""

    def __init__(self, store: Store, name: str | bytes, capacity: int | None) -> None:
        super().__init__(store, name, capacity)
        self._arguments = (store, name, capacity)
        self._waiter = _waiting.Waiter()
        store._adopt(self, List.close)

    close = _waiting.close

    async def pop_async(self, *, side: Literal["left", "right"] = "left") -> bytes | None:
        """As `pop`, but waits on the event loop, until there is an element or it is closed."""
        return await self._waiter.until(self, lambda: self.pop(side=side))

    def __iter__(self) -> Iterator[bytes]:
        """The elements that it has now. It takes none."""
        return iter(self.range())

    def __reduce__(self) -> tuple[Any, ...]:
        return List, self._arguments

    def __repr__(self) -> str:
        return f"<List {self.name!r}>"


class Publications(list[_native.Publication]):
    """The messages of one `Subscriber.receive`."""

    missed = 0
    """How many were lost since the last call. An empty list can have missed some."""


class Subscriber(_native.SubscriberBase):
    """A set of subscriptions with one buffer, from `Store.subscriber`.

    It never holds up a publisher: when it falls too far behind, its oldest messages are missed.
    """

    def __init__(self, store: Store, capacity: int | None) -> None:
        super().__init__(store, capacity)
        self._waiter = _waiting.Waiter()
        store._adopt(self, Subscriber.close)

    close = _waiting.close

    def __iter__(self) -> Iterator[_native.Publication]:
        """Waits for one after another, until the handle is closed. So does `async for`."""
        return _waiting.loop(self, self.receive)

    __aiter__ = _itself

    def __anext__(self) -> Awaitable[_native.Publication]:
        return _waiting.next_async(self, self.receive)

    def receive(self, count: int = 64, block: Seconds = 0.0) -> Publications:
        """Up to `count` messages. Waits up to `block` seconds for the first."""
        found, missed = self._receive(count, block)
        messages = Publications(found)
        if missed:
            messages.missed = missed
        return messages

    async def receive_async(self, count: int = 64) -> Publications:
        """As `receive`, but waits on the event loop, with no limit."""
        return await _waiting.batch_async(self, lambda: self.receive(count))


class Requester(_native.RequesterBase):
    """Has many requests in flight at once, from `Stream.requester`.

    A loop over it gives each request's Completion, and ends when none is in flight.
    """

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        self._waiter = _waiting.Waiter()
        stream.store._adopt(self, Requester.close)

    close = _waiting.close

    def __iter__(self) -> Iterator[_native.Completion]:
        while not self.closed and (completion := self.receive(block=inf)) is not None:
            yield completion

    __aiter__ = _itself

    async def __anext__(self) -> _native.Completion:
        completion = await self._waiter.until(self, self.receive, lambda: self.in_flight == 0)
        if completion is None:
            raise StopAsyncIteration
        return completion


class Replies:
    """Gives each task of one event loop the reply to its own request."""

    def __init__(self, requester: Requester) -> None:
        import asyncio  # It is slow to import, and whoever gets here has done so.

        self._requester = requester
        self._running_loop = asyncio.get_running_loop
        self._loop = self._running_loop()
        self._waiting: dict[int, asyncio.Future[_native.Entry | None]] = {}
        self._receiving: asyncio.Task[None] | None = None

    def serves_running_loop(self) -> bool:
        return self._running_loop() is self._loop

    def request(self, message: Message, timeout: Seconds) -> Awaitable[_native.Entry | None]:
        number = self._requester.send(message, timeout=timeout)
        reply = self._waiting[number] = self._loop.create_future()
        if self._receiving is None or self._receiving.done():
            self._receiving = self._loop.create_task(self._receive())
        return reply

    async def _receive(self) -> None:
        try:
            async for completion in self._requester:
                reply = self._waiting.pop(completion.request, None)
                if reply is not None and not reply.cancelled():
                    reply.set_result(completion.response)
        except Exception as error:
            while self._waiting:
                if not (reply := self._waiting.popitem()[1]).cancelled():
                    reply.set_exception(error)


class Selector(_native.SelectorBase):
    """Waits on several readers, consumers, subscribers, requesters and lists of one store."""

    def __init__(self, members: Iterable[Member] = ()) -> None:
        super().__init__()
        self._members: dict[int, Any] = {}
        for member in members:
            self.add(member)

    def close(self) -> None:
        """Ends another thread's wait. The members stay open."""
        self._close()

    def add(self, member: Member) -> None:
        """Does nothing if it is a member already."""
        if self._number_of(member) is None:
            self._members[self._add(member)] = member

    def remove(self, member: Member) -> None:
        number = self._number_of(member)
        if number is None:
            raise ValueError(f"{member!r} is not in this selector")
        self._remove(number)
        del self._members[number]

    def wait(self, *, block: Seconds = 0.0) -> list[Any]:
        """The members that have something to read. Waits up to `block` seconds for one."""
        return [self._members[number] for number in self._wait(block)]

    def _number_of(self, member: object) -> int | None:
        return next((number for number, one in self._members.items() if one is member), None)
