"""The compiled part of shmq. Use it through the package."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
import datetime
from typing import Any, Literal, overload

import numpy.typing
import typing_extensions


def _version() -> str: ...

class Error(Exception):
    """The base of all that the library raises."""

class SystemCallError(Error, OSError):
    """A system call has failed, with this `errno`."""

class FullError(Error):
    """Raised for: the stream is full."""

class TooLargeError(Error, ValueError):
    """Raised for: too large."""

class IdTooSmallError(Error, ValueError):
    """Raised for: the ID is not above the stream's last ID."""

class IdsExhaustedError(Error):
    """Raised for: the stream has used the last possible ID."""

class StreamDeletedError(Error):
    """Raised for: the stream was deleted."""

class NoSuchGroupError(Error, LookupError):
    """Raised for: no such group."""

class GroupExistsError(Error):
    """Raised for: the group exists already."""

class NoSuchFieldError(Error, KeyError):
    """Raised for: no such field."""

class InvalidArgumentError(Error, ValueError):
    """Raised for: invalid argument."""

class LimitReachedError(Error):
    """Raised for: a limit was reached."""

class PinnedError(Error):
    """Raised for: live batches and reservations hold all spare memory."""

class NoSpaceError(Error):
    """Raised for: the file system is full."""

class PermissionDeniedError(Error, PermissionError):
    """Raised for: permission denied."""

class UntrustedError(Error):
    """Raised for: the store is not trusted."""

class ForeignFileError(Error):
    """Raised for: not a file of this store."""

class VersionMismatchError(Error):
    """Raised for: another format version."""

class CorruptError(Error):
    """Raised for: the file is corrupt."""

class RemovedError(Error):
    """Raised for: the store's files were removed."""

class WrongTypeError(Error, TypeError):
    """Raised for: the key holds another type of value."""

class NotAnIntegerError(Error, ValueError):
    """Raised for: the value is not an integer."""

class IncrementOverflowError(Error, OverflowError):
    """Raised for: the increment would overflow."""

class NameInUseError(Error):
    """Raised for: a running worker has that name."""

class SyncFailedError(Error):
    """Raised for: a sync to the disk has failed."""

class InUseError(Error):
    """Raised for: the store is in use."""

class UnsupportedError(Error):
    """Raised for: the file system cannot hold a store."""

class ConflictError(Error):
    """Raised for: another entry came first."""

class NotAFloatError(Error, ValueError):
    """Raised for: the value is not a floating-point number."""

class Id:
    """
    An entry's identity, written `<ms>-<seq>`. IDs rise strictly within a stream.
    """

    def __init__(self, ms: int = 0, seq: int = 0) -> None: ...

    @staticmethod
    def parse(text: Id | str | bytes) -> Id:
        """Reads what `str()` has written."""

    @property
    def ms(self) -> int:
        """Milliseconds since the epoch, unless the writer chose the ID."""

    @property
    def seq(self) -> int:
        """Orders the entries of one millisecond."""

    def __str__(self) -> str: ...

    def __repr__(self) -> str: ...

    def __hash__(self) -> int: ...

    def __reduce__(self) -> tuple[Any, ...]: ...

    def __eq__(self, other: object, /) -> bool: ...

    def __lt__(self, arg: Id, /) -> bool: ...

    def __le__(self, arg: Id, /) -> bool: ...

    def __gt__(self, arg: Id, /) -> bool: ...

    def __ge__(self, arg: Id, /) -> bool: ...

class Entry:
    """
    One entry, read like a dict of names and `bytes`. A raw entry has the one field 'payload'. It stays valid as long as it lives.
    """

    def __getitem__(self, arg: str | typing_extensions.Buffer, /) -> bytes: ...

    @overload
    def get(self, name: str | typing_extensions.Buffer) -> bytes | None: ...

    @overload
    def get(self, name: str | typing_extensions.Buffer, default: Any) -> bytes | Any: ...

    def __eq__(self, other: object, /) -> bool: ...

    def __hash__(self) -> int: ...

    def __contains__(self, arg: str | typing_extensions.Buffer, /) -> bool: ...

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[str]: ...

    def keys(self) -> list[str]:
        """In order. A name may repeat."""

    def values(self) -> list[bytes]: ...

    def items(self) -> list[tuple[str, bytes]]: ...

    def __repr__(self) -> str: ...

    @property
    def id(self) -> Id: ...

    @property
    def deliveries(self) -> int:
        """
        How often the group has delivered it, this time included. Zero outside a group.
        """

    @property
    def is_raw(self) -> bool: ...

    @property
    def is_trimmed(self) -> bool:
        """
        Whether it is a pending entry that has been trimmed or removed. It has no fields.
        """

    @property
    def payload(self) -> memoryview:
        """`view('payload')`."""

    def view(self, name: str | typing_extensions.Buffer) -> memoryview:
        """
        A field's value, read-only and valid as long as it lives. It is a copy only up to 256 KiB.
        """

    def array(self, dtype: numpy.typing.DTypeLike | None = None, shape: int | Sequence[int] | None = None) -> numpy.typing.NDArray[Any]:
        """
        The payload as a read-only NumPy array, with memory as for `view`. The arguments take the place of the fields 'dtype' and 'shape'.
        """

class Batch:
    """The entries of one read, as a sequence."""

    @property
    def missed(self) -> int:
        """
        How many entries the read passed over because they were overwritten, trimmed or removed first. An empty batch can have missed some.
        """

    def __len__(self) -> int: ...

    @overload
    def __getitem__(self, arg: int, /) -> Entry: ...

    @overload
    def __getitem__(self, arg: slice, /) -> list[Entry]: ...

    def __iter__(self) -> Iterator[Entry]: ...

    def payloads(self) -> list[bytes]:
        """
        A copy of each entry's payload. For small ones this is the quickest way through a batch.
        """

    def __repr__(self) -> str: ...

class StoreBase:
    def __init__(self, name: str | typing_extensions.Buffer, mode: int, group: str | typing_extensions.Buffer | None, sync: object | None) -> None: ...

    def _close(self) -> None: ...

    def _path(self) -> str: ...

    @property
    def is_durable(self) -> bool:
        """Whether it is on a disk, and so outlives a reboot."""

    def sync(self) -> None:
        """Waits until all that any process had written is on the disk."""

    def rename(self, old: str | typing_extensions.Buffer, new: str | typing_extensions.Buffer) -> bool:
        """
        Renames a key of any type, replacing any that has the new name. False if there is none.
        """

    def stream_names(self) -> list[str]: ...

    def destroy_stream(self, name: str | typing_extensions.Buffer) -> bool:
        """Deletes a stream with its groups. False if there was none."""

    def publish(self, channel: str | typing_extensions.Buffer, message: str | typing_extensions.Buffer | float) -> int:
        """
        Sends to the channel's subscribers, and returns how many there were. It never waits.
        """

    def channels(self, pattern: str | typing_extensions.Buffer | None = None) -> list[str]:
        """The channels that have a subscriber by name."""

    def subscriber_count(self, channel: str | typing_extensions.Buffer) -> int: ...

    def _stream(self, name: str | typing_extensions.Buffer, capacity: int | None, policy: Literal['recycle_consumed', 'drop_oldest', 'keep_all'] | None, groups: Iterable[str | typing_extensions.Buffer]) -> StreamBase: ...

    def _find_stream(self, arg: str | typing_extensions.Buffer, /) -> StreamBase | None: ...

def _move_entries_to_private_memory() -> None: ...

def _remove_store(arg0: str | typing_extensions.Buffer, arg1: bool, /) -> list[str]: ...

class StreamBase:
    def __init__(self, arg: StreamBase) -> None: ...

    def _close(self) -> None: ...

    def _name(self) -> str: ...

    def __len__(self) -> int: ...

    @property
    def last_id(self) -> Id:
        """Of the last entry that was added, or `Id(0, 0)`."""

    def range(self, first: Id | str | bytes | None = None, last: Id | str | bytes | None = None, *, count: int | None = None) -> Batch:
        """The entries from `first` to `last`, both included, oldest first."""

    def reverse_range(self, first: Id | str | bytes | None = None, last: Id | str | bytes | None = None, *, count: int | None = None) -> Batch:
        """As `range`, but newest first, and `count` counts from `last`."""

    @overload
    def add(self, message: Mapping[Any, Any] | Sequence[tuple[str | typing_extensions.Buffer, str | typing_extensions.Buffer | float | Id]] | str | typing_extensions.Buffer | Entry, *, block: float | datetime.timedelta = 0.0) -> Id:
        """
        Adds an entry of fields, or a raw payload, and returns its ID.

        It waits up to `block` seconds for room, and then raises FullError.
        """

    @overload
    def add(self, message: Mapping[Any, Any] | Sequence[tuple[str | typing_extensions.Buffer, str | typing_extensions.Buffer | float | Id]] | str | typing_extensions.Buffer | Entry, *, id: Id | str | bytes | None = None, if_last_id: Id | str | bytes | None = None, producer: str | typing_extensions.Buffer | None = None, token: str | typing_extensions.Buffer | None = None, max_length: int | None = None, min_id: Id | str | bytes | None = None, block: float | datetime.timedelta = 0.0) -> Id:
        """
        It raises ConflictError unless the stream's last ID is `if_last_id`. With a `producer` name, repeating the add with the same `token`, or without one the same content, adds nothing. `max_length` and `min_id` trim the stream afterwards.
        """

    def add_batch(self, messages: Iterable[Mapping[Any, Any] | Sequence[tuple[str | typing_extensions.Buffer, str | typing_extensions.Buffer | float | Id]] | str | typing_extensions.Buffer | Entry], *, id: Id | str | bytes | None = None, if_last_id: Id | str | bytes | None = None, producer: str | typing_extensions.Buffer | None = None, token: str | typing_extensions.Buffer | None = None, max_length: int | None = None, min_id: Id | str | bytes | None = None, block: float | datetime.timedelta = 0.0) -> Id | None:
        """
        Adds all of the messages with nothing between them, or none, and returns the last ID, or None if there are no messages. The options are those of `add`.
        """

    def schedule(self, message: Mapping[Any, Any] | Sequence[tuple[str | typing_extensions.Buffer, str | typing_extensions.Buffer | float | Id]] | str | typing_extensions.Buffer | Entry, delay: float | datetime.timedelta | None = None, *, at: float | datetime.datetime | None = None) -> ScheduleTicket:
        """
        Adds the entry once its time has come, exactly once, even if this process has gone.
        """

    def cancel(self, ticket: ScheduleTicket) -> bool:
        """True if the scheduled entry will now never be added."""

    def info(self) -> StreamInfo: ...

    def trim(self, *, max_length: int | None = None, min_id: Id | str | bytes | None = None) -> int:
        """Removes the oldest entries, consumed or not, and returns how many."""

    def remove(self, id: Id | str | bytes) -> bool:
        """Removes one entry. False if there was none."""

    def set_capacity(self, capacity: int) -> None:
        """In bytes. It takes effect at once for all processes."""

    def set_policy(self, policy: Literal['recycle_consumed', 'drop_oldest', 'keep_all']) -> None: ...

    def prefault(self, entry_bytes: int = 64) -> None:
        """
        Takes the memory for the whole capacity now, so that the first lap is not slower.
        """

    def sync(self) -> None:
        """Waits until the stream and its groups are on the disk."""

    def destroy(self) -> None:
        """
        Deletes the stream with its groups. Entries that have been read stay valid.
        """

    def group_names(self) -> list[str]: ...

    def destroy_group(self, name: str | typing_extensions.Buffer) -> bool:
        """False if there was none."""

    def _group(self, arg0: str | typing_extensions.Buffer, arg1: Id | str | float | datetime.datetime, /) -> GroupBase: ...

    def _find_group(self, arg: str | typing_extensions.Buffer, /) -> GroupBase | None: ...

class ScheduleTicket:
    """Names a scheduled entry to `Stream.cancel` in any process."""

    def __init__(self, id: Id | str | bytes, tier: int, stream: int) -> None: ...

    def __repr__(self) -> str: ...

    @property
    def id(self) -> Id: ...

    @property
    def tier(self) -> int: ...

    @property
    def stream(self) -> int: ...

    def __reduce__(self) -> tuple[Any, ...]: ...

class StreamInfo:
    """A stream's figures at one moment."""

    def __repr__(self) -> str: ...

    @property
    def length(self) -> int: ...

    @property
    def entries_added(self) -> int: ...

    @property
    def last_id(self) -> Id: ...

    @property
    def capacity(self) -> int: ...

    @property
    def policy(self) -> Literal['recycle_consumed', 'drop_oldest', 'keep_all']: ...

    @property
    def used_bytes(self) -> int: ...

    @property
    def memory_bytes(self) -> int: ...

class ReaderBase:
    def __init__(self, arg0: StreamBase, arg1: Id | str | float | datetime.datetime, /) -> None: ...

    def _close(self) -> None: ...

    def __enter__(self) -> typing_extensions.Self: ...

    def __exit__(self, *error: object) -> None: ...

    @property
    def closed(self) -> bool: ...

    def read(self, count: int = 64, block: float | datetime.timedelta = 0.0, *, spin: float | datetime.timedelta = 2e-05) -> Batch:
        """
        Up to `count` entries. Waits up to `block` seconds for the first, and polls for `spin` of those before it sleeps.
        """

    def seek(self, start: Id | str | float | datetime.datetime) -> None:
        """Moves to a start such as `Stream.reader` takes."""

    def skip_to_newest(self) -> int:
        """Passes over all but the newest entry, and returns how many that was."""

    @property
    def position(self) -> Id:
        """The ID after which the next read begins."""

    @property
    def missed(self) -> int:
        """The sum of `Batch.missed` over all its reads."""

class ReservationBase:
    def __init__(self, stream: StreamBase, size: int, fields: Mapping[Any, Any] | Sequence[tuple[str | typing_extensions.Buffer, str | typing_extensions.Buffer | float | Id]] | str | typing_extensions.Buffer | Entry, align: int, max_length: int | None, block: float | datetime.timedelta) -> None: ...

    def _view(self) -> Any: ...

    def _lend(self, arg: object, /) -> None: ...

    def _shrink(self, arg: int, /) -> None: ...

    def _is_open(self) -> bool: ...

    def _commit(self, arg0: bool, arg1: bool, /) -> Id: ...

    def abandon(self) -> None:
        """Gives the room back, and adds nothing."""

class PendingEntry:
    """An entry that awaits its acknowledgement."""

    def __repr__(self) -> str: ...

    @property
    def id(self) -> Id: ...

    @property
    def consumer(self) -> str: ...

    @property
    def idle(self) -> float: ...

    @property
    def deliveries(self) -> int: ...

    @property
    def released(self) -> bool: ...

class GroupInfo:
    """A group's figures at one moment."""

    def __repr__(self) -> str: ...

    @property
    def last_delivered_id(self) -> Id: ...

    @property
    def entries_read(self) -> int: ...

    @property
    def lag(self) -> int: ...

    @property
    def missed(self) -> int: ...

    @property
    def dropped(self) -> int: ...

    @property
    def dead_lettered(self) -> int: ...

class ConsumerInfo:
    """A consumer's figures at one moment."""

    def __repr__(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def pending(self) -> int: ...

    @property
    def seen(self) -> float: ...

    @property
    def active(self) -> float | None: ...

class GroupBase:
    def __init__(self, arg: GroupBase) -> None: ...

    def _close(self) -> None: ...

    def _name(self) -> str: ...

    def info(self) -> GroupInfo: ...

    def lag(self) -> int:
        """How many entries the group has yet to deliver."""

    def pending_count(self) -> int: ...

    def pending(self, *, count: int | None = None, consumer: str | typing_extensions.Buffer | None = None, min_idle: float | datetime.timedelta = 0.0) -> list[PendingEntry]:
        """The entries that are delivered and not acknowledged, oldest first."""

    def consumers(self) -> list[ConsumerInfo]: ...

    def delete_consumer(self, name: str | typing_extensions.Buffer) -> int:
        """
        Removes a consumer, gives up its pending entries for good, and returns how many.
        """

    def ack(self, what: Id | str | bytes | Entry | Iterable[Id | str | bytes | Entry]) -> int:
        """
        Acknowledges an entry or an ID, or a batch or list of them. Returns how many were pending.
        """

    def release(self, ids: Iterable[Id | str | bytes]) -> int:
        """
        Takes pending entries from their consumers, for a Worker or a claim to have at once.
        """

    def seek(self, start: Id | str | float | datetime.datetime) -> None:
        """
        Moves the point from which entries are delivered. Pending ones stay so.
        """

class ConsumerBase:
    def __init__(self, arg0: GroupBase, arg1: str | typing_extensions.Buffer, /) -> None: ...

    def _close(self) -> None: ...

    def __enter__(self) -> typing_extensions.Self: ...

    def __exit__(self, *error: object) -> None: ...

    @property
    def closed(self) -> bool: ...

    def _leave_group(self) -> None: ...

    @property
    def name(self) -> str: ...

    @property
    def missed(self) -> int:
        """The sum of `Batch.missed` over all its reads."""

    def read(self, count: int = 64, block: float | datetime.timedelta = 0.0, *, spin: float | datetime.timedelta = 2e-05, no_ack: bool = False) -> Batch:
        """
        Up to `count` new entries, which are now pending with this consumer.

        It waits up to `block` seconds for the first, and polls for `spin` of those before it sleeps. With `no_ack` they count as acknowledged at once, so a crash loses them.
        """

    def ack(self, what: Id | str | bytes | Entry | Iterable[Id | str | bytes | Entry]) -> int:
        """
        Acknowledges an entry or an ID, or a batch or list of them. Returns how many were pending.
        """

    def read_pending(self, *, after: Id | str | bytes | None = None, count: int | None = None) -> Batch:
        """
        This consumer's pending entries, oldest first, each delivered once more.
        """

    def claim(self, ids: Iterable[Id | str | bytes], *, min_idle: float | datetime.timedelta = 0.0) -> Batch:
        """
        Takes over those of `ids` that are pending and have been idle for `min_idle`.
        """

    def claim_idle(self, min_idle: float | datetime.timedelta, *, count: int | None = None) -> Batch:
        """
        Takes over entries that have been idle for `min_idle`: released ones first, and then the longest idle.
        """

class WorkerEvent:
    """Something other than an entry being handled and acknowledged."""

    def __repr__(self) -> str: ...

    @property
    def kind(self) -> Literal['failed', 'dead_lettered', 'stuck', 'moved', 'gone', 'missed', 'dropped', 'postponed', 'expired']: ...

    @property
    def id(self) -> Id: ...

    @property
    def deliveries(self) -> int: ...

    @property
    def error(self) -> str: ...

    @property
    def count(self) -> int: ...

class WorkerStats:
    """To how many entries each thing happened in one run."""

    def __repr__(self) -> str: ...

    @property
    def acknowledged(self) -> int: ...

    @property
    def failed(self) -> int: ...

    @property
    def dead_lettered(self) -> int: ...

    @property
    def stuck(self) -> int: ...

    @property
    def moved(self) -> int: ...

    @property
    def gone(self) -> int: ...

    @property
    def missed(self) -> int: ...

    @property
    def dropped(self) -> int: ...

    @property
    def postponed(self) -> int: ...

    @property
    def expired(self) -> int: ...

class Job:
    """A handler's control over its entry, until it returns."""

    def retry_after(self, delay: float | datetime.timedelta) -> None:
        """Has the entry delivered again later. This delivery does not count."""

    def reject(self, reason: str | typing_extensions.Buffer) -> None:
        """Makes the entry a dead letter at once."""

    def extend_lease(self) -> bool:
        """
        Starts the lease afresh. False if the entry is no longer this worker's.
        """

    def reply(self, message: Mapping[Any, Any] | Sequence[tuple[str | typing_extensions.Buffer, str | typing_extensions.Buffer | float | Id]] | str | typing_extensions.Buffer | Entry) -> bool:
        """
        Answers a request. False if the entry is none, or its requester has gone.
        """

    @property
    def stop_requested(self) -> bool:
        """
        Whether the worker is to stop. A handler that gives up for that should raise.
        """

class _Stop:
    def __init__(self) -> None: ...

    def request(self) -> None: ...

def _run_worker(groups: Iterable[GroupBase], handler: object, on_event: object | None, stop: _Stop | None, name: str | typing_extensions.Buffer, max_deliveries: int, retry_delay: float | datetime.timedelta, max_retry_delay: float | datetime.timedelta, lease: float | datetime.timedelta, dead_letter_stream: str | typing_extensions.Buffer | None, spin: float | datetime.timedelta, order_by: str | typing_extensions.Buffer | None) -> WorkerStats:
    """Without `stop`, it only checks the arguments."""

class DeadLetters:
    """
    The entries that a group's workers have given up on. Each is named by the ID that it had at first, which is its field 'dead.id'.
    """

    def __init__(self, group: GroupBase, stream: str | typing_extensions.Buffer | None = None) -> None: ...

    def list(self, *, count: int | None = None) -> Batch:
        """Oldest first."""

    def retry(self, ids: Entry | Iterable[Entry | Id | str | bytes] | None = None) -> int:
        """
        Hands these letters, or all, back to the group's workers, and returns how many.

        Give letters from `list`, or the IDs that their entries had: `letter['dead.id']`, not `letter.id`. Any that this group does not have are passed over.
        """

    def drop(self, ids: Entry | Iterable[Entry | Id | str | bytes] | None = None) -> int:
        """
        Removes these letters, or all, and returns how many.

        Give letters from `list`, or the IDs that their entries had: `letter['dead.id']`, not `letter.id`. Any that this group does not have are passed over.
        """

class Completion:
    """How one request of a Requester has ended."""

    def __repr__(self) -> str: ...

    @property
    def request(self) -> int:
        """As `Requester.send` returned it."""

    @property
    def response(self) -> Entry | None:
        """None if it timed out."""

def _request(arg0: StreamBase, arg1: Mapping[Any, Any] | Sequence[tuple[str | typing_extensions.Buffer, str | typing_extensions.Buffer | float | Id]] | str | typing_extensions.Buffer | Entry, arg2: float | datetime.timedelta, /) -> Entry | None: ...

class RequesterBase:
    def __init__(self, arg: StreamBase, /) -> None: ...

    def _close(self) -> None: ...

    def __enter__(self) -> typing_extensions.Self: ...

    def __exit__(self, *error: object) -> None: ...

    @property
    def closed(self) -> bool: ...

    def send(self, message: Mapping[Any, Any] | Sequence[tuple[str | typing_extensions.Buffer, str | typing_extensions.Buffer | float | Id]] | str | typing_extensions.Buffer | Entry, *, timeout: float | datetime.timedelta = 5.0) -> int:
        """Adds a request without waiting, and returns its number."""

    def receive(self, *, block: float | datetime.timedelta = 0.0) -> Completion | None:
        """
        The next request to end. Waits up to `block` seconds, unless none is in flight.
        """

    @property
    def in_flight(self) -> int: ...

class ListBase:
    def __init__(self, store: StoreBase, name: str | typing_extensions.Buffer, capacity: int | None) -> None: ...

    def _close(self) -> None: ...

    def __enter__(self) -> typing_extensions.Self: ...

    def __exit__(self, *error: object) -> None: ...

    @property
    def closed(self) -> bool: ...

    def push(self, element: str | typing_extensions.Buffer | float, *, side: Literal['left', 'right'] = 'right', block: float | datetime.timedelta = 0.0) -> None:
        """Waits up to `block` seconds for room, and then raises FullError."""

    def push_batch(self, elements: Iterable[str | typing_extensions.Buffer | float], *, side: Literal['left', 'right'] = 'right', block: float | datetime.timedelta = 0.0) -> None:
        """Pushes each in turn with nothing between them, or none."""

    def pop(self, *, side: Literal['left', 'right'] = 'left', block: float | datetime.timedelta = 0.0) -> bytes | None:
        """
        Takes an element, or returns None after `block` seconds. The element is lost if this process then dies; `move_to` keeps it safe.
        """

    def pop_batch(self, count: int = 64, *, side: Literal['left', 'right'] = 'left', block: float | datetime.timedelta = 0.0) -> list[bytes]:
        """As `pop`, for up to `count` elements."""

    def move_to(self, target: ListBase, *, source_side: Literal['left', 'right'] = 'left', target_side: Literal['left', 'right'] = 'right', block: float | datetime.timedelta = 0.0) -> bytes | None:
        """
        Pops an element, pushes it on `target` and returns it. Whoever dies meanwhile, it ends up in exactly one of the two lists.
        """

    @property
    def name(self) -> str: ...

    def __len__(self) -> int: ...

    def __getitem__(self, arg: int, /) -> bytes: ...

    def range(self, first: int = 0, last: int = -1) -> list[bytes]:
        """The elements from `first` to `last`, both included."""

    def trim(self, first: int, last: int) -> int:
        """Removes all but that range, and returns how many went."""

    def remove(self, element: str | typing_extensions.Buffer | float, *, count: int | None = 1, side: Literal['left', 'right'] = 'left') -> int:
        """
        Removes the first `count` equal elements, or with None all, and returns how many.
        """

class Publication:
    """One message that a Subscriber has received."""

    def __repr__(self) -> str: ...

    @property
    def channel(self) -> str: ...

    @property
    def pattern(self) -> str | None:
        """None if it came for the channel's name."""

    @property
    def data(self) -> bytes:
        """The message."""

class SubscriberBase:
    def __init__(self, store: StoreBase, capacity: int | None) -> None: ...

    def _close(self) -> None: ...

    def __enter__(self) -> typing_extensions.Self: ...

    def __exit__(self, *error: object) -> None: ...

    @property
    def closed(self) -> bool: ...

    def subscribe(self, channel: str | typing_extensions.Buffer) -> bool:
        """
        Every later publish reaches the subscriber. False if it was subscribed already.
        """

    def subscribe_pattern(self, pattern: str | typing_extensions.Buffer) -> bool:
        """
        As `subscribe`, for each channel that matches a pattern such as 'orders.*'.
        """

    def unsubscribe(self, channel: str | typing_extensions.Buffer) -> bool:
        """False if there was no such subscription."""

    def unsubscribe_pattern(self, pattern: str | typing_extensions.Buffer) -> bool:
        """False if there was no such subscription."""

    def channels(self) -> list[str]: ...

    def patterns(self) -> list[str]: ...

    def _receive(self, arg0: int, arg1: float | datetime.timedelta, /) -> tuple[list[Publication], int]: ...

    @property
    def missed(self) -> int:
        """How many messages it has lost by falling behind."""

class KeysBase:
    def __init__(self, arg: StoreBase, /) -> None: ...

    def _close(self) -> None: ...

    def get(self, name: str | typing_extensions.Buffer) -> bytes | None:
        """A string's value, or None."""

    def set(self, name: str | typing_extensions.Buffer, value: str | typing_extensions.Buffer | float, *, ttl: float | datetime.timedelta | None = None, keep_ttl: bool = False, only_if: Literal['always', 'absent', 'present'] = 'always') -> bool:
        """
        Stores a string, which expires after `ttl` seconds. False if `only_if` does not hold.
        """

    def exchange(self, name: str | typing_extensions.Buffer, value: str | typing_extensions.Buffer | float, *, ttl: float | datetime.timedelta | None = None) -> bytes | None:
        """Stores a string, and returns the value that it had."""

    def take(self, name: str | typing_extensions.Buffer) -> bytes | None:
        """Deletes a string, and returns the value that it had."""

    def increment(self, name: str | typing_extensions.Buffer, by: int = 1) -> int:
        """
        Adds to a decimal integer, and returns the sum. A missing key counts as 0.
        """

    def compare_and_set(self, name: str | typing_extensions.Buffer, expected: str | typing_extensions.Buffer | float, desired: str | typing_extensions.Buffer | float, *, ttl: float | datetime.timedelta | None = None, keep_ttl: bool = False) -> bool:
        """`set`, only if the string has the value `expected`."""

    def compare_and_remove(self, name: str | typing_extensions.Buffer, expected: str | typing_extensions.Buffer | float) -> bool:
        """Deletes a string, only if it has the value `expected`."""

    def set_all(self, strings: Mapping[Any, Any] | Sequence[tuple[str | typing_extensions.Buffer, str | typing_extensions.Buffer | float | Id]] | str | typing_extensions.Buffer | Entry, *, ttl: float | datetime.timedelta | None = None, only_if: Literal['always', 'absent', 'present'] = 'always') -> bool:
        """
        Sets a dict of strings in one step, or none unless `only_if` holds for each.
        """

    def get_all(self, names: Iterable[str | typing_extensions.Buffer]) -> list[bytes | None]:
        """The values of several strings, all as they were at one moment."""

    def append(self, name: str | typing_extensions.Buffer, tail: str | typing_extensions.Buffer | float) -> int:
        """Returns the string's new length."""

    def increment_float(self, name: str | typing_extensions.Buffer, by: float) -> float:
        """Adds to a decimal number, and returns the sum."""

    def type(self, name: str | typing_extensions.Buffer) -> Literal['none', 'string', 'stream', 'list']: ...

    def __contains__(self, arg: str | typing_extensions.Buffer, /) -> bool: ...

    def __len__(self) -> int: ...

    def remove(self, name: str | typing_extensions.Buffer) -> bool:
        """Deletes a key of any type. False if there was none."""

    def expire(self, name: str | typing_extensions.Buffer, ttl: float | datetime.timedelta) -> bool:
        """Deletes a key of any type after `ttl` seconds. False if there is none."""

    def expire_at(self, name: str | typing_extensions.Buffer, time: float | datetime.datetime) -> bool: ...

    def persist(self, name: str | typing_extensions.Buffer) -> bool:
        """Takes a key's deadline off. False if it had none."""

    def ttl(self, name: str | typing_extensions.Buffer) -> float | None:
        """
        The seconds that a key has left. None if it has no deadline or does not exist.
        """

    def names(self, pattern: str | typing_extensions.Buffer = '*') -> list[str]:
        """The names that match, in order."""

    def clear(self) -> None:
        """Deletes every key, streams and lists too."""

    def set_events(self, letters: str | typing_extensions.Buffer) -> None:
        """
        Chooses the key events that all processes publish, by the letters of Redis's notify-keyspace-events.
        """

    def events(self) -> str: ...

class SelectorBase:
    def __init__(self) -> None: ...

    def _close(self) -> None: ...

    def __enter__(self) -> typing_extensions.Self: ...

    def __exit__(self, *error: object) -> None: ...

    @property
    def closed(self) -> bool: ...

    def _add(self, arg: object, /) -> int: ...

    def _remove(self, arg: int, /) -> None: ...

    def _wait(self, arg: float | datetime.timedelta, /) -> list[int]: ...

    def fileno(self) -> int:
        """
        For an event loop: a descriptor that is readable when `wait` may find something. Call `wait` each time that it is. Never read or close it.
        """

class ConsumerView:
    """A consumer, as an Observer sees it."""

    def __repr__(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def state(self) -> Literal['unused', 'alive', 'asleep', 'dead']: ...

    @property
    def process(self) -> int: ...

    @property
    def pending(self) -> int: ...

    @property
    def seen(self) -> float: ...

class PendingView:
    """A pending entry, as an Observer sees it."""

    def __repr__(self) -> str: ...

    @property
    def id(self) -> Id: ...

    @property
    def consumer(self) -> str | None: ...

    @property
    def delivered(self) -> float: ...

    @property
    def deliveries(self) -> int: ...

    @property
    def retry_at(self) -> float | None: ...

class GroupView:
    """A group, as an Observer sees it."""

    def __repr__(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def last_delivered_id(self) -> Id: ...

    @property
    def lag(self) -> int: ...

    @property
    def overrun(self) -> int: ...

    @property
    def pending(self) -> int: ...

    @property
    def retrying(self) -> int: ...

    @property
    def next_retry(self) -> float | None: ...

    @property
    def missed(self) -> int: ...

    @property
    def dropped(self) -> int: ...

    @property
    def dead_lettered(self) -> int: ...

    @property
    def oldest_pending(self) -> PendingView | None: ...

    @property
    def consumers(self) -> list[ConsumerView]: ...

class KeyView:
    """A stream, list or string, as an Observer sees it."""

    def __repr__(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def type(self) -> Literal['none', 'string', 'stream', 'list']: ...

    @property
    def condition(self) -> Literal['sound', 'awaits_recovery', 'unreadable']: ...

    @property
    def fault(self) -> str: ...

    @property
    def length(self) -> int: ...

    @property
    def memory_bytes(self) -> int: ...

    @property
    def deadline(self) -> float | None: ...

    @property
    def capacity(self) -> int: ...

    @property
    def used_bytes(self) -> int: ...

    @property
    def held_bytes(self) -> int: ...

    @property
    def pinned_bytes(self) -> int: ...

    @property
    def added(self) -> int: ...

    @property
    def popped(self) -> int: ...

    @property
    def refused(self) -> int: ...

    @property
    def policy(self) -> Literal['recycle_consumed', 'drop_oldest', 'keep_all']: ...

    @property
    def first_id(self) -> Id | None: ...

    @property
    def last_id(self) -> Id: ...

    @property
    def groups(self) -> list[GroupView]: ...

    @property
    def blocked_writers(self) -> list[int]: ...

    @property
    def sleeping_readers(self) -> list[int]: ...

    @property
    def refusal(self) -> Literal['none', 'full', 'pinned', 'no_space']:
        """Why adds fail or wait."""

    @property
    def held_by(self) -> Literal['nothing', 'policy', 'no_group', 'unread', 'pending', 'elements']:
        """What keeps its oldest entries from being reused."""

    @property
    def scheduled(self) -> int: ...

    @property
    def next_scheduled(self) -> float | None: ...

class StoreView:
    """A store, as an Observer sees it."""

    def __repr__(self) -> str: ...

    @property
    def peers(self) -> list[int]:
        """The process of each attachment."""

    @property
    def logs(self) -> int: ...

    @property
    def strings(self) -> int: ...

    @property
    def subscribers(self) -> int: ...

    @property
    def memory_bytes(self) -> int: ...

    @property
    def free_bytes(self) -> int: ...

    @property
    def background_failures(self) -> int: ...

class Finding:
    """Something that `Observer.check` has to say."""

    def __repr__(self) -> str: ...

    @property
    def severity(self) -> Literal['note', 'warning', 'fault']: ...

    @property
    def file(self) -> str: ...

    @property
    def problem(self) -> str: ...

    @property
    def remedy(self) -> str: ...

class Tail:
    """Copies of one stream's entries, from `Observer.tail`."""

    def read(self, count: int = 64, *, block: float | datetime.timedelta = 0.0) -> Batch:
        """
        Up to `count` entries. If it follows, it polls up to `block` seconds for the first.
        """

    @property
    def has_ended(self) -> bool: ...

class ObserverBase:
    def __init__(self, arg: str | typing_extensions.Buffer, /) -> None: ...

    @property
    def path(self) -> str: ...

    def store(self) -> StoreView: ...

    def keys(self) -> list[KeyView]:
        """Every key, ordered by name."""

    def key(self, name: str | typing_extensions.Buffer) -> KeyView | None: ...

    def tail(self, name: str | typing_extensions.Buffer, *, after: Id | str | bytes | None = None, last: int | None = None, follow: bool = False) -> Tail | None:
        """
        A stream's entries, or the `last` few, and with `follow` later ones too. None if there is no such key.
        """

    def check(self) -> list[Finding]:
        """
        Reads every file through. The store is healthy if no finding is a fault.
        """
