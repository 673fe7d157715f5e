import contextlib
import ctypes
import gc
import os
import pickle
import resource
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import PATIENCE, await_sleepers, lap, program

import shmq

LARGE = 1 << 20


@pytest.fixture
def ring(store):
    return store.stream("ring", capacity=4 * LARGE, policy="drop_oldest")


def address(array):
    return array.__array_interface__["data"][0]


def place_in_file(array):
    """The offset of its bytes in a stream's file, or None if they are in private memory."""
    with open("/proc/self/maps") as mappings:
        for line in mappings:
            addresses, _, offset, *rest = line.split()
            start, end = (int(number, 16) for number in addresses.split("-"))
            if start <= address(array) < end and rest[-1].endswith(".stream"):
                return int(offset, 16) + address(array) - start
    return None


def scribble(array):
    """Writes in two ways that ignore the read-only flag."""
    with contextlib.suppress(ValueError):  # A later NumPy may refuse.
        np.add.at(array, [0], 1)
    ctypes.memset(address(array) + array.nbytes - 1, 9, 1)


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


@pytest.mark.parametrize("size", [1, 5000, LARGE])
def test_a_view_is_read_only_and_aligned(stream, size):
    stream.add_array(np.ones(size, "u1"), align=4096)
    image = newest(stream).array()
    assert address(image) % 4096 == 0
    assert (place_in_file(image) is None) == (size < LARGE), "only a small one is a copy"
    with pytest.raises(ValueError):
        image[0] = 2
    with pytest.raises(ValueError):
        image.flags.writeable = True
    with pytest.raises(TypeError):
        newest(stream).payload[0] = 2


@pytest.mark.parametrize("size", [1, 5000, LARGE])
def test_a_stray_write_changes_only_its_own_view(stream, group, size):
    stream.add(b"\7" * size)
    entry = newest(stream)
    earlier, written = entry.array("u1"), entry.array("u1")
    scribble(written)
    assert written[-1] == 9

    def handle(entry):
        scribble(np.frombuffer(entry.payload, "u1"))
        worker.stop()

    worker = shmq.Worker(group, handle)
    assert worker.run().acknowledged == 1
    del written  # The next view must not get its mapping.
    assert set(earlier) == set(entry.payload) == set(newest(stream)["payload"]) == {7}


def test_a_mapping_is_used_again_and_shows_the_new_frame(ring):
    faults = set()
    for number in range(30):
        ring.add(bytes([number]) * (LARGE + number))
        image = newest(ring).array("u1")
        assert (image == number).all()
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        del image
        assert newest(ring).array("u1").max() == number
        faults.add(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    assert min(faults) == 0


def test_a_handlers_large_entry_is_not_copied(stream, group):
    stream.add_array(np.ones(LARGE, "u1"))
    places = []
    worker = shmq.Worker(group, lambda e: (places.append(place_in_file(e.array())), worker.stop()))
    worker.run()
    assert places == [place_in_file(newest(stream).array())] != [None]


def test_a_view_is_a_copy_where_it_cannot_be_mapped(stream):
    stream.add_array(np.full(LARGE, 7, "u1"), align=512)
    entry = newest(stream)
    views = [entry.payload for _ in range(8200)]  # Far more would use up vm.max_map_count.
    assert place_in_file(np.frombuffer(views[-1], "u1")) is None
    del views
    assert place_in_file(mapped := entry.array()) is not None
    stream.destroy()
    image = entry.array()
    assert (mapped == 7).all()
    assert (place_in_file(image), address(image) % 512) == (None, 0) and (image == 7).all()


def test_a_process_that_locks_its_memory_gets_no_copy_either(store, stream):
    stream.add(b"\7" * 4 * LARGE)
    code = """
        import ctypes, resource
        entry = store.stream("s").range()[0]
        if ctypes.CDLL(None).mlockall(2) != 0:  # MCL_FUTURE
            sys.exit(77)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        view = entry.payload
        print(view[-1], resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 500)
    """
    with program(store, code) as child:
        if child.wait(PATIENCE) == 77:
            pytest.skip("this process may not lock memory")
        assert child.stdout.read() == "7 True\n"


def test_locking_all_memory_leaves_no_stale_frames(store, ring):
    code = """
        import ctypes
        ring = store.stream("ring")
        for number in range(40):
            if number == 20 and ctypes.CDLL(None).mlockall(1) != 0:  # MCL_CURRENT
                sys.exit(77)
            ring.add(bytes([number]) * 2**20)
            assert ring.reverse_range(count=1)[0].payload[-1] == number
    """
    with program(store, code) as child:
        if child.wait(PATIENCE) == 77:
            pytest.skip("this process may not lock memory")
        assert child.returncode == 0


@pytest.mark.parametrize("size", [5000, LARGE])
def test_a_forwarded_entry_keeps_its_alignment(store, stream, size):
    stream.add_array(np.full(size, 7, "u1"), {"n": 1}, align=4096)
    stream.reserve(size, align=4096).commit()
    target = store.stream("target")
    for entry in stream.range():
        target.add(b"odd")
        target.add(entry)
        copy = newest(target)
        assert (copy.items(), copy.is_raw) == (entry.items(), entry.is_raw)
        assert address(copy.array("u1")) % 4096 == 0


@pytest.mark.parametrize("policy", ["drop_oldest", "keep_all"])
def test_a_forwarded_entry_whose_id_is_refused_makes_no_room(store, stream, policy):
    stream.add_array(np.zeros(LARGE, "u1"), align=4096)
    entry, target = newest(stream), store.stream("target", capacity=4 * LARGE, policy=policy)
    with contextlib.suppress(shmq.FullError):
        lap(target, LARGE // 8)
    before = len(target)
    with pytest.raises(shmq.Error, match="must be above"):
        target.add(entry, id=target.last_id)
    with pytest.raises(shmq.ConflictError):
        target.add(entry, if_last_id="0-1")
    assert len(target) == before
    target.trim(max_length=0)
    target.add(entry, id=shmq.Id(1 << 60, 0), if_last_id=target.last_id)
    assert address(newest(target).array()) % 4096 == 0


def test_views_outlive_everything_else(scratch):
    store = shmq.Store(scratch / "own")
    ring = store.stream("ring", capacity=LARGE, policy="drop_oldest")
    ring.add_array(np.full((500, 1000), 7, "u1"))
    row, view = newest(ring).array()[3], newest(ring).payload[10:20]
    lap(ring)
    ring.destroy()
    del store, ring
    gc.collect()
    shmq.remove_store(scratch / "own", force=True)
    assert (row == 7).all() and view == b"\7" * 10


def test_a_forked_childs_view_stays_when_the_parent_drops_its_own(ring):
    ring.add_array(np.full(LARGE, 7, "u1"))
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
        place = place_in_file(image)
    assert room.id == newest(ring).id
    with open(ring.store.path + "/ring.stream", "rb") as file:
        assert os.pread(file.fileno(), size, place) == b"\7" * size
    assert size < LARGE or place == place_in_file(newest(ring).array())
    with pytest.raises(ValueError):
        image[0] = 8
    with pytest.raises(ValueError):
        image.flags.writeable = True
    lap(ring)
    assert image.size == size and (image == 7).all()


@pytest.mark.parametrize("size", [5000, LARGE])
def test_a_stray_write_to_a_committed_array_changes_only_that(ring, size):
    with ring.reserve_array(size, np.uint8) as image:
        image[:] = 7
    scribble(image)
    scribble(image.base)
    assert image[-1] == 9 and (newest(ring).array() == 7).all()


@pytest.mark.parametrize("child_exits_first", [False, True])
def test_a_forked_child_can_fill_an_array_but_not_change_the_entry(ring, child_exits_first):
    may_write, let_write = os.pipe()
    with ring.reserve_array(LARGE, np.uint8) as image:
        image[:] = 7
        place = place_in_file(image)
        if (child := os.fork()) == 0:
            if not child_exits_first:
                os.read(may_write, 1)
            image[0] = 8
            os._exit(0)
        if child_exits_first:
            os.waitpid(child, 0)
    os.write(let_write, b"x")
    if not child_exits_first:
        os.waitpid(child, 0)
    os.close(may_write)
    os.close(let_write)
    found = newest(ring).array()
    assert found[0] == (8 if child_exits_first else 7)
    assert (place_in_file(found) == place) == child_exits_first


@pytest.mark.parametrize(
    "keep",
    [
        lambda a: a[10:],
        memoryview,
        lambda a: a,
        lambda a: a.base,
        lambda a: memoryview(a.base.base),
    ],
)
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


@pytest.mark.parametrize("variable", ["global", "closure"])
def test_a_view_that_is_made_while_the_commit_waits_is_private(store, variable):
    stream = store.stream("full", capacity=LARGE, policy="keep_all")
    stream.add(bytes(5000))
    room, module = stream.reserve_array(5000, np.uint8, block=PATIENCE), {}
    with contextlib.suppress(shmq.FullError):  # The commit will need room to move the entry.
        lap(stream)

    def borrow():
        await_sleepers(store, "full")
        view = (module["image"] if variable == "global" else image)[:]
        stream.trim(max_length=0)
        return view

    with ThreadPoolExecutor(1) as pool:
        borrowed = pool.submit(borrow)
        if variable == "global":
            module["room"] = room
            exec("with room as image: image[:] = 7", module)
        else:
            with room as image:
                image[:] = 7
    view = borrowed.result()
    assert place_in_file(view) is None and view.size == 5000 and (view == 7).all()
    scribble(view)
    assert (newest(stream).array() == 7).all()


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


def test_an_array_follows_an_entry_that_its_commit_has_moved(ring):
    ring.add(bytes(5000))  # Opens a segment that has room for the array too.
    with ring.reserve_array(5000, np.uint8) as image:
        image[:] = 7
        ring.add_batch([bytes(1000)] * 1000)
    assert (newest(ring).array() == 7).all()
    lap(ring)
    assert image.size == 5000 and (image == 7).all()


def test_an_array_whose_entry_has_gone_at_once_is_emptied(ring):
    with ring.reserve_array(5000, np.uint8, max_length=0) as image:
        image[:] = 7
    assert image.size == 0


def test_reserved_bytes(stream):
    room = stream.reserve(LARGE + 1000, fields={"width": 3}, align=512)
    with room as buffer:
        place = place_in_file(np.frombuffer(buffer, "u1"))
        buffer[:LARGE] = b"x" * LARGE
        room.shrink(LARGE)
    assert dict(newest(stream)) == {"width": b"3", "payload": b"x" * LARGE}
    assert place_in_file(newest(stream).array("u1")) == place and place % 512 == 0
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
