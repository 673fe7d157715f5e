import array
import datetime
import enum
import pickle
import tempfile
import time
import types

import numpy as np
import pytest
from support import lap

import shmq


def test_a_group_reads_and_acknowledges(stream, group, me):
    added = stream.add({"user": "42", "item": b"7"})
    (entry,) = me.read(count=64, block=1.0)
    assert (entry.id, entry["user"], entry.deliveries) == (added, b"42", 1)
    assert [one.id for one in group.pending()] == [added]
    assert me.ack(entry.id) == 1
    assert me.ack(entry) == 0
    assert group.pending_count() == group.lag() == 0


def test_an_entry_reads_like_a_dict(stream):
    stream.add([("a", "1"), ("é", b"\xff"), ("a", "3"), (b"\xfe", "")])
    entry = stream.range()[0]
    assert entry.items() == [("a", b"1"), ("é", b"\xff"), ("a", b"3"), ("\udcfe", b"")]
    assert dict(entry) == {"a": b"1", "é": b"\xff", "\udcfe": b""}
    assert (len(entry), "é" in entry, entry.get("b"), entry.get("b", 5)) == (4, True, None, 5)
    with pytest.raises(KeyError, match="no field"):
        entry["b"]
    stream.add(entry)
    assert stream.range()[-1].items() == entry.items()


class Level(enum.IntEnum):
    HIGH = 3


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("ü", "ü".encode()),
        (bytearray(b"ab"), b"ab"),
        (memoryview(b"abcd")[::2], b"ac"),
        (array.array("H", [1]), b"\1\0"),
        (np.arange(4, dtype="u1").reshape(2, 2).T, b"\0\2\1\3"),
        (-7, b"-7"),
        (0.1, b"0.1"),
        (np.int16(5), b"5"),
        (np.float32(1.5), b"1.5"),
        (np.array(5), b"5"),
        (np.array(1.5, "f4"), b"1.5"),
        (np.array("ü"), "ü".encode()),
        (np.array([5], "u1"), b"\5"),
        (Level.HIGH, b"3"),
        (shmq.Id(1, 2), b"1-2"),
    ],
)
def test_values_go_in_as_people_have_them(stream, value, expected):
    stream.add(types.MappingProxyType({"v": value}))
    assert stream.range()[0]["v"] == expected


@pytest.mark.parametrize(
    "message",
    [
        None,
        5,
        {"a": None},
        {"a": True},
        {"a": np.True_},
        {"a": [1]},
        {1: "a"},
        ["ab"],
        np.array([object()]),
    ],
)
def test_what_has_no_bytes_is_refused(stream, message):
    with pytest.raises(TypeError):
        stream.add(message)
    assert len(stream) == 0


def test_a_batch_is_a_sequence_and_is_added_whole(stream, me):
    with pytest.raises(TypeError):
        stream.add_batch([b"a", None])
    with pytest.raises(TypeError):
        stream.add_batch("abc")
    last = stream.add_batch(b"%d" % n for n in range(5))
    batch = me.read()
    assert batch.payloads() == [b"0", b"1", b"2", b"3", b"4"]
    assert batch[-1].id == last
    assert [bytes(entry.payload) for entry in batch[1:3]] == [b"1", b"2"]
    assert batch[1] in batch and batch[1] != batch[2] and len({batch[1], batch[1]}) == 1
    assert me.ack(entry.id for entry in batch[:1]) == stream.group("g").ack(batch[1]) == 1
    assert me.ack(batch) == 3
    with pytest.raises(IndexError):
        me.read()[0]


def test_an_ack_for_another_stream_is_refused(store, stream, me):
    other = store.stream("other")
    other.add(b"x", id=stream.add(b"x"))
    me.read()
    for what in (other.range(), other.range()[0]):
        with pytest.raises(shmq.InvalidArgumentError):
            me.ack(what)


def test_ids(stream):
    added = stream.add(b"x", id="5-1")
    assert added == shmq.Id(5, 1) == shmq.Id.parse(b"5-1") == pickle.loads(pickle.dumps(added))
    assert added < shmq.Id(6) and added != "5-1" and str(added) == "5-1"
    assert {added: 1}[shmq.Id(5, 1)] == 1
    with pytest.raises(ValueError, match="is no ID"):
        stream.range("five")
    with pytest.raises(shmq.IdTooSmallError):
        stream.add(b"x", id=added)


def test_the_options_of_an_add(stream):
    first = stream.add(b"x", producer="p", token="1", if_last_id=stream.last_id)
    assert stream.add(b"y", producer="p", token="1") == first
    with pytest.raises(shmq.ConflictError):
        stream.add(b"y", if_last_id="0-0")
    stream.add(b"z", max_length=1)
    assert stream.range().payloads() == [b"z"]


def test_each_kind_of_start(stream):
    for second in (1, 2, 3):
        stream.add(b"%d" % second, id=shmq.Id(second * 1000))
    two = datetime.datetime.fromtimestamp(2, datetime.timezone.utc)
    counts = {"oldest": 3, "newest": 1, "now": 0, "2000-0": 1, shmq.Id(1000): 2, two: 2, 2.001: 1}
    assert {start: len(stream.reader(start).read()) for start in counts} == counts
    with pytest.raises(ValueError, match="'oldest', 'newest', 'now'"):
        stream.reader("latest")


@pytest.mark.parametrize("block", [0.05, datetime.timedelta(milliseconds=50), np.float32(0.05)])
def test_a_read_waits_as_long_as_it_is_told(me, block):
    start = time.monotonic()
    assert not me.read(block=block)
    assert time.monotonic() - start >= 0.05


def test_errors_have_classes_and_the_librarys_message(store, scratch):
    small = store.stream("small", capacity=16384)
    with pytest.raises(shmq.FullError, match="full at its capacity"):
        while True:
            small.add(b"x" * 1000, block=0.001)
    with pytest.raises(shmq.WrongTypeError) as caught:
        store.keys().get("small")
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), shmq.Error)
    with pytest.raises(OSError) as caught:
        shmq.Store(scratch / "no" / "parent")
    assert isinstance(caught.value, shmq.Error) and caught.value.errno == 2


def test_a_loop_tells_what_it_has_missed(store):
    ring = store.stream("ring", capacity=16384, policy="drop_oldest")
    reader = ring.reader()
    lap(ring)
    with pytest.warns(shmq.MissedWarning):
        next(iter(reader))
    assert reader.missed == ring.info().entries_added - len(ring) > 0


def test_leaving_a_loop_strands_nothing(stream, group, me):
    stream.add_batch([b"a", b"b"])
    next(iter(me))
    assert (group.pending_count(), group.lag()) == (1, 1)


def test_more_entries_can_be_kept_than_a_stream_has_pins(store):
    ring = store.stream("ring", capacity=1 << 20, policy="drop_oldest")
    me = ring.group("g").consumer("me")
    kept = []
    for number in range(20_000):
        ring.add({"n": number, "payload": b"%d" % number})
        kept.append(me.read())
    assert me.ack(kept[-1000]) == 1
    views = [batch[0].payload for batch in kept]
    lap(ring)
    assert [int(batch[0]["n"]) for batch in kept] == list(map(int, views)) == list(range(20_000))


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda stream, n: stream.range(count=n), "count"),
        (lambda stream, n: stream.add(b"x", max_length=n), "max_length"),
        (lambda stream, n: stream.reserve(n), "size"),
        (lambda stream, n: stream.reserve(1, align=n), "align"),
        (lambda stream, n: stream.set_capacity(n), "capacity"),
        (lambda stream, n: shmq.Id(1, n), "seq"),
    ],
)
def test_an_error_names_a_bad_integer(stream, call, name):
    with pytest.raises(ValueError, match=rf"`{name}.*` cannot be negative, but is -1$"):
        call(stream, -1)
    with pytest.raises(ValueError, match=rf"`{name}.*` must be at most \d+, but is {2**64}$"):
        call(stream, 2**64)
    with pytest.raises(TypeError, match=rf"`{name}.*` must be an integer, not float$"):
        call(stream, 1.5)


@pytest.mark.parametrize("count", [-1, 0])
def test_a_read_takes_at_least_one(store, stream, me, count):
    for read in (
        stream.reader().read,
        me.read,
        store.list("l").pop_batch,
        store.subscriber().receive,
    ):
        with pytest.raises(ValueError, match=f"^`count` must be at least 1, but is {count}$"):
            read(count)


@pytest.mark.parametrize("make", [shmq.Store.stream, shmq.Store.list, shmq.Store.subscriber])
def test_a_capacity_is_a_whole_number(store, make):
    for text in ("64MiB", "100000", b"100000"):
        with pytest.raises(TypeError, match="`capacity` must be an integer"):
            make(store, "x", capacity=text)
    for number in (100000.7, np.float32(100000.5), float("inf"), float("nan")):
        with pytest.raises(ValueError, match="`capacity` must be a whole number"):
            make(store, "x", capacity=number)
    assert store.keys().type("x") == "none"
    for number in (1e6, np.int64(10**6)):
        make(store, "x", capacity=number)


def test_an_error_names_a_bad_shape(stream):
    with pytest.raises(TypeError, match="`shape` must be"):
        stream.reserve_array((2, 1.5), "u1")


def test_an_array_of_no_dimensions_is_refused_where_its_scalar_is(stream):
    for message in (np.array(5), {"a": np.array(False)}):
        with pytest.raises(TypeError, match="not numpy"):
            stream.add(message)


def test_an_empty_batch_adds_nothing(store, stream):
    assert stream.add_batch([]) is None and len(stream) == 0
    store.list("l").push_batch([])
    assert store.keys().type("l") == "none"


def test_claims_and_releases(stream, group, me):
    first, second = stream.add(b"a"), stream.add(b"b")
    me.read()
    other = group.consumer("other")
    assert not other.claim_idle(60)
    assert other.claim([first])[0].deliveries == 2
    assert [entry.id for entry in me.read_pending()] == [second]
    assert group.release([second]) == 1
    assert other.claim_idle(60)[0].id == second
    assert {one.name: one.pending for one in group.consumers()} == {"me": 0, "other": 2}


def test_a_pickled_handle_does_not_bring_a_stream_back(stream, me):
    pickled = pickle.dumps(me)
    stream.destroy()
    with pytest.raises(shmq.StreamDeletedError):
        pickle.loads(pickled)


def test_a_store_on_a_disk():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        store = shmq.Store(directory + "/s", sync=0.01)
        stream = store.stream("s")
        stream.add(b"x")
        me = stream.group("g").consumer("me")
        assert me.ack(me.read()) == 1
        store.sync()
        with pytest.raises(shmq.InUseError):
            shmq.remove_store(store.path)
        del store, stream, me
        shmq.remove_store(directory + "/s")
