import contextlib
import gc
import os
import pickle

import numpy as np
import pytest
from support import lap

import shmq

LARGE = 1 << 20


@pytest.fixture
def ring(store):
    return store.stream("ring", capacity=4 * LARGE, policy="drop_oldest")


def address(array):
    return array.__array_interface__["data"][0]


def newest(stream):
    return stream.reverse_range(count=1)[0]


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6000, dtype="u1").reshape(20, 100, 3),
        np.arange(4000.0).reshape(40, 100).T[::2],
        np.arange(5, dtype=">i4"),
        np.array(2.5 + 1j),
        np.zeros((0, 3), bool),
        np.array(["ab", "ü"]),
        np.array(["2020-01-01"], "M8[D]"),
        np.ones(300, np.dtype([("Open", "f8"), ("xy", "i2", (2,)), ("c", "u1")], align=True)),
    ],
)
def test_an_array_comes_back_as_it_was(stream, array):
    stream.add_array(array, {"camera": "left"})
    entry = stream.reader().read(count=1)[0]
    back = entry.array()
    assert (back.dtype, back.shape, entry["camera"]) == (array.dtype, array.shape, b"left")
    assert (back == array).all()


def test_the_fields_are_plain_text(stream):
    stream.add_array(np.zeros((2, 3), np.float32))
    assert newest(stream).items()[:2] == [("dtype", b"float32"), ("shape", b"2,3")]
    stream.add({"dtype": "<u2", "shape": "(1, 2)", "payload": b"\1\0\2\0"})
    assert newest(stream).array().tolist() == [[1, 2]]
    stream.add(b"\1\0\2\0")
    assert newest(stream).array("u2").tolist() == [1, 2]
    assert newest(stream).array("u1", (-1, 2)).tolist() == [[1, 0], [2, 0]]


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("O", "1"), ("[('a', 'O')]", "1"), ("[print(1)]", "1"), ("[[", "1"), (b"\xff", "1"),
     ("u1", "9"), ("u1", "7"), ("u1", "-8"), ("u1", "4,x"), ("u1", "9" * 30)],
)  # fmt: skip
def test_fields_that_do_not_describe_the_bytes_are_refused(stream, dtype, shape):
    stream.add({"dtype": dtype, "shape": shape, "payload": pickle.dumps(1).ljust(8)[:8]})
    with pytest.raises(ValueError, match=r"dtype|shape"):
        newest(stream).array()


def test_objects_are_not_added(stream):
    with pytest.raises(TypeError, match="Python objects"):
        stream.add_array([object()])
    with pytest.raises(TypeError, match="mask"):
        stream.add_array(np.ma.array([1], mask=[True]))
    with pytest.raises(ValueError, match="name yours otherwise"):
        stream.add_array([1], {"shape": "round"})
    assert len(stream) == 0


def test_a_view_is_read_only_and_no_copy(stream):
    stream.add_array(np.ones(5000), align=4096)
    image = newest(stream).array()
    assert address(image) == address(newest(stream).array())
    assert address(image) % 4096 == 0
    with pytest.raises(ValueError):
        image[0] = 2
    with pytest.raises(ValueError):
        image.flags.writeable = True
    with pytest.raises(TypeError):
        newest(stream).payload[0] = 2


def test_views_outlive_everything_else(scratch):
    store = shmq.Store(scratch / "own")
    ring = store.stream("ring", capacity=LARGE, policy="drop_oldest")
    ring.add_array(np.full((50, 100), 7, "u1"))
    row, view = newest(ring).array()[3], newest(ring).payload[10:20]
    lap(ring)
    ring.destroy()
    del store, ring
    gc.collect()
    shmq.remove_store(scratch / "own", force=True)
    assert (row == 7).all() and view == b"\7" * 10


def test_a_forked_childs_view_stays_when_the_parent_drops_its_own(ring):
    ring.add_array(np.full(5000, 7, "u1"))
    image = newest(ring).array()
    ring.add(b"small")
    entry = newest(ring)
    is_lapped, say_lapped = os.pipe()
    if (child := os.fork()) == 0:
        os.read(is_lapped, 1)
        os._exit(0 if (image == 7).all() and entry.payload == b"small" else 1)
    del image, entry
    lap(ring)
    os.write(say_lapped, b"x")
    assert os.waitpid(child, 0)[1] == 0
    os.close(is_lapped)
    os.close(say_lapped)


@pytest.mark.parametrize("size", [5000, LARGE])
def test_an_array_is_filled_in_place_and_then_read_only(ring, size):
    room = ring.reserve_array(size, np.uint8, fields={"n": 1})
    with room as image:
        image[:] = 7
    assert (room.id, address(image)) == (newest(ring).id, address(newest(ring).array()))
    with pytest.raises(ValueError):
        image[0] = 8
    with pytest.raises(ValueError):
        image.flags.writeable = True
    lap(ring)
    assert image.size == size and (image == 7).all()


@pytest.mark.parametrize("keep", [lambda image: image[10:], memoryview, lambda image: image])
def test_a_writable_view_that_is_kept_cannot_change_an_entry(ring, keep):
    with ring.reserve_array(LARGE, np.uint8) as image:
        image[:] = 7
        kept = keep(image)
    entry = newest(ring)
    lap(ring)
    assert kept[0] == 7
    kept[0] = 8
    assert (entry.array() == 7).all()
    assert all(set(payload) == {255} for payload in ring.range().payloads())


def test_a_wrapper_that_outlives_the_variable_cannot_change_an_entry(ring):
    with ring.reserve_array(LARGE, np.uint8) as image:
        image = memoryview(image)
        image[0] = 7
    with contextlib.ExitStack() as stack:
        wrapper = memoryview(stack.enter_context(ring.reserve_array(LARGE, np.uint8)))
        wrapper[0] = 7
    image[0] = wrapper[0] = 8
    assert [entry.array()[0] for entry in ring.range()] == [7, 7]


def test_entries_that_move_into_private_memory_stay_aligned(stream):
    reader, kept = stream.reader(), []
    for size in range(4096, 4296):
        stream.add_array(np.zeros(size, "u1"), align=4096)
        kept += reader.read()
    assert {address(entry.array()) % 4096 for entry in kept} == {0}


def test_an_array_whose_entry_has_moved_is_emptied(ring):
    ring.add(bytes(5000))  # Opens a segment that has room for the array too.
    with ring.reserve_array(5000, np.uint8) as image:
        image[:] = 7
        ring.add_batch([bytes(1000)] * 1000)
    assert (newest(ring).array() == 7).all()
    assert image.size == 0


def test_reserved_bytes(stream):
    room = stream.reserve(2000, fields={"width": 3}, align=512)
    with room as buffer:
        place = address(np.frombuffer(buffer, "u1"))
        buffer[:1000] = b"x" * 1000
        room.shrink(1000)
    assert dict(newest(stream)) == {"width": b"3", "payload": b"x" * 1000}
    assert address(newest(stream).array("u1")) == place and place % 512 == 0
    with pytest.raises(ValueError):
        buffer[0] = 1
    with pytest.raises(ValueError, match="committed"):
        room.commit()


def test_a_block_that_raises_adds_nothing(ring):
    with pytest.raises(ZeroDivisionError), ring.reserve_array(5000, np.uint8) as image:
        image[:] = 1 // 0
    assert len(ring) == 0
    ring.add(b"y" * 5000)
    image[:] = 0
    assert newest(ring).payload == b"y" * 5000
