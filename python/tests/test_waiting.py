import asyncio
import fcntl
import multiprocessing
import os
import signal
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import PATIENCE, await_sleepers, program

import shmq

WAITS = {
    "read": "stream.reader().read(block=shmq.FOREVER)",
    "poll": "stream.reader().read(block=shmq.FOREVER, spin=shmq.FOREVER)",
    "loop": "next(iter(stream.group('g').consumer('me')))",
    "add": "[stream.add(bytes(4000), block=True) for _ in range(99)]",
    "reserve": "[stream.reserve(4000, block=True).commit() for _ in range(99)]",
    "request": "stream.request(b'x', timeout=600)",
    "pop": "store.list('l').pop(block=600)",
    "move": "store.list('l').move_to(store.list('m'), block=600)",
    "receive": "store.subscriber('c').receive(block=600)",
    "select": "shmq.Selector([stream.reader()]).wait(block=600)",
    "tail": "shmq.Observer(store.path).tail('s', follow=True).read(block=600)",
    "worker": "shmq.Worker(stream.group('g'), print).run()",
    "workers": "shmq.Worker([stream.group('g'), stream.group('h')], print).run()",
}


@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
def test_a_wait_lets_threads_run_and_ctrl_c_through(store, wait):
    stream = store.stream("s", capacity=16384)
    # The timer's thread can send the signal only if the wait has released the GIL.
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    # After an interrupted eval() of a string, Python would end itself by SIGINT.
    code = compile(wait, "wait", "eval")
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        eval(code, {"shmq": shmq, "store": store, "stream": stream})
    timer.join()


@pytest.mark.parametrize("is_in_handler", [False, True])
def test_ctrl_c_ends_a_wait_for_a_lock(store, stream, group, is_in_handler):
    stream.add(b"x")
    wait = shmq.Worker(group, lambda _: stream.group("new")).run
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    with open(store.path + "/s.stream", "r+b") as file:
        # This is the lock of a process that is paused while it creates a group.
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 1, 0))
        give_up = threading.Timer(PATIENCE, file.close)
        with pytest.raises(KeyboardInterrupt):
            timer.start(), give_up.start()
            wait() if is_in_handler else stream.group("new")
        give_up.cancel()
        assert not file.closed
    assert stream.group_names() == ["g"]


def test_a_signal_handler_that_returns_lets_the_wait_go_on(stream, me):
    before = signal.signal(signal.SIGALRM, lambda *_: stream.add(b"from the handler"))
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        assert me.read(block=PATIENCE).payloads() == [b"from the handler"]
    finally:
        signal.signal(signal.SIGALRM, before)


def test_a_wait_that_succeeds_is_no_refusal(store):
    small = store.stream("small", capacity=16384, policy="keep_all")
    threading.Timer(0.2, lambda: small.trim(max_length=0)).start()
    for _ in range(5):
        small.add(bytes(3500), block=PATIENCE)
    assert shmq.Observer(store.path).key("small").refused == 0


def test_threads_share_a_consumer_and_a_list_but_not_a_reader(store, stream, me):
    first = stream.add(b"1")
    me.read()
    reader, jobs = stream.reader("now"), store.list("jobs")
    with ThreadPoolExecutor(3) as pool:
        waits = [pool.submit(call, block=PATIENCE) for call in (me.read, reader.read, jobs.pop)]
        await_sleepers(store, "s", 2)
        assert me.ack(first) == 1
        with pytest.raises(RuntimeError, match="each thread its own"):
            reader.read()
        stream.add(b"2")
        jobs.push(b"3")
    assert [len(wait.result()) for wait in waits] == [1, 1, 1]


def test_closing_ends_another_threads_loop(store, me):
    with ThreadPoolExecutor(1) as pool:
        with me:
            loop = pool.submit(list, me)
            await_sleepers(store, "s")
        assert loop.result(PATIENCE) == []
    with pytest.raises(ValueError, match="closed"):
        me.read()


def test_closing_a_store_ends_its_loops_and_lets_go_of_it(scratch):
    with ThreadPoolExecutor(2) as pool:
        with shmq.Store(scratch / "own") as store:
            stream = store.stream("s", capacity=16384, policy="keep_all")
            group, keys, jobs = stream.group("g"), store.keys(), store.list("l")
            me, others = group.consumer("me"), [store.subscriber("c"), stream.requester()]
            with (room := stream.reserve(3)) as payload:
                payload[:] = b"abc"
            entry = me.read()[0]
            me.ack(entry)
            loops = [pool.submit(list, me), pool.submit(list, stream.reader("now"))]
            await_sleepers(store, "s", 2)
            stream.trim(max_length=0)
        assert [loop.result(PATIENCE) for loop in loops] == [[], []]
    store.close()
    shmq.remove_store(store.path)  # It refuses a store that is still open.
    assert (entry.payload, entry.id) == (b"abc", room.id) and all(one.closed for one in others)
    assert "'g' of 's'" in repr(group)
    for call in (store.keys, stream.info, group.lag, keys.names, jobs.pop, lambda: me.ack(entry)):
        with pytest.raises(ValueError, match="closed"):
            call()


@pytest.mark.parametrize("count", [1, 3])
def test_a_worker_lets_go_of_a_closed_store_and_refuses_to_run(scratch, count):
    with shmq.Store(scratch / "own") as store:
        worker = shmq.Worker([store.stream(f"s{n}").group("g") for n in range(count)], id)
        worker.stop()
        worker.run()
    shmq.remove_store(store.path)  # It refuses a store that is still open.
    with pytest.raises(ValueError, match="closed"):
        worker.run()


def test_a_call_that_is_under_way_survives_the_closing_of_its_store(store):
    full = store.stream("full", capacity=16384, policy="keep_all")
    with pytest.raises(shmq.FullError):
        while True:
            full.add(bytes(3500))
    with ThreadPoolExecutor(1) as pool:
        add = pool.submit(full.add, bytes(3500), block=PATIENCE)
        await_sleepers(store, "full")
        store.close()
        again = shmq.Store(store.path).stream("full")
        again.trim(max_length=0)
        assert add.result(PATIENCE) == again.last_id


def test_a_loop_that_is_closed_can_still_acknowledge(stream, group, me):
    stream.add_batch([b"a", b"b"])
    for entry in me:
        me.close()
        assert me.ack(entry) == 1
    assert (group.pending_count(), group.lag()) == (0, 1)


def test_daemon_threads_do_not_spoil_the_exit(store):
    code = """
        import threading
        stream = store.stream("s", policy="drop_oldest")
        def poll():
            reader = stream.reader()
            while True:
                reader.read(block=0.0001)
        def add():
            while True:
                stream.add_batch(time.sleep(0.0001) or b"x" for _ in range(3))
        work = shmq.Worker(stream.group("g"), lambda entry: time.sleep(0.0001)).run
        for target in (poll, add, work):
            threading.Thread(target=target, daemon=True).start()
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.05)
        sys.modules["slow"] = Slow()
        time.sleep(0.1)
    """
    with program(store, code) as child:
        assert child.wait(PATIENCE) == 0


def test_async_for_needs_no_thread_and_leaves_the_loop_free(store, stream, me):
    async def consume():
        seen = []
        async for entry in me:
            me.ack(entry)
            seen.append(int(entry["n"]))
            if len(seen) == 50:
                return seen, len(os.listdir("/proc/self/task"))

    threads = len(os.listdir("/proc/self/task"))
    code = "for n in range(50): store.stream('s').add({'n': n}); time.sleep(0.002)"
    with program(store, code):
        assert asyncio.run(asyncio.wait_for(consume(), PATIENCE)) == (list(range(50)), threads)


def test_tasks_share_a_handle_and_can_be_cancelled(stream, group, me):
    async def main():
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(me.read_async(), 0.02)
        tasks = [asyncio.ensure_future(anext(me, None)) for _ in range(3)]
        await asyncio.sleep(0.02)
        stream.add_batch([b"a", b"b"])
        while sum(task.done() for task in tasks) < 2:
            await asyncio.sleep(0.001)
        me.close()
        return [entry and entry["payload"] for entry in await asyncio.gather(*tasks)]

    assert set(asyncio.run(asyncio.wait_for(main(), PATIENCE))) == {b"a", b"b", None}
    assert group.pending_count() == 2


def test_a_backlog_does_not_starve_other_tasks(stream):
    async def main():
        other = asyncio.ensure_future(asyncio.sleep(0.002))
        async for entry in stream.reader():
            if other.done() or entry.id == last:
                return entry.id

    last = stream.add_batch([b"x"] * 200_000)
    assert asyncio.run(main()) < last


def test_an_idle_task_does_not_spin(stream, me):
    async def main():
        for _ in range(2):
            asyncio.get_running_loop().call_later(0.2, stream.add, b"x")
            await me.read_async()

    start = time.process_time()
    asyncio.run(main())
    assert time.process_time() - start < 0.1


def test_lists_and_subscribers_can_be_awaited(store):
    async def main():
        loop = asyncio.get_running_loop()
        loop.call_later(0.01, store.list("l").push, "job")
        loop.call_later(0.02, store.publish, "c", "news")
        subscriber = store.subscriber("c")
        return await store.list("l").pop_async(), (await anext(subscriber)).data

    assert asyncio.run(asyncio.wait_for(main(), PATIENCE)) == (b"job", b"news")


def test_a_selector_names_the_members_that_are_ready(store, stream, me):
    jobs = store.list("jobs")
    with shmq.Selector([me, jobs]) as selector:
        assert selector.wait() == []
        jobs.push("x")
        assert selector.wait(block=PATIENCE)[0] is jobs
        selector.remove(jobs)
        stream.add(b"x")
        assert selector.wait(block=PATIENCE) == [me]


def use_handles(store, stream, me, reader, jobs, keys, ticket):
    me.ack(me.read())
    jobs.push(reader.read()[0]["payload"])
    keys.set("cancelled", str(stream.cancel(ticket)))
    store.stream("s").add(b"from the child")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_handles_work_in_a_child(store, stream, group, me, method):
    reader = stream.reader(stream.add(b"1"))
    stream.add(b"2")
    jobs, keys = store.list("jobs"), store.keys()
    handles = (store, stream, me, reader, jobs, keys, stream.schedule(b"never", 600))
    child = multiprocessing.get_context(method).Process(target=use_handles, args=handles)
    child.start()
    child.join(PATIENCE)
    assert (child.exitcode, jobs.pop(), keys.get("cancelled")) == (0, b"2", b"True")
    assert group.pending_count() == 0
    assert me.read().payloads() == [b"from the child"]
