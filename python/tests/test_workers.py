import asyncio
import contextlib
import datetime
import multiprocessing
import signal
import sys
import threading
import time

import numpy as np
import pytest
from support import PATIENCE, await_sleepers, eventually, lap, program

import shmq


def serve(groups, calls, handler, **options):
    """Runs a worker until its handler has been called so often, and one more entry stops it."""
    left = [calls]

    def counted(entry, job):
        left[0] -= 1
        if left[0] == 0:
            worker.stop()
        handler(entry, job)

    worker = shmq.Worker(groups, counted, **options)
    return worker.run()


@contextlib.contextmanager
def running(worker, threads=1):
    started = [threading.Thread(target=worker.run) for _ in range(threads)]
    for thread in started:
        thread.start()
    try:
        yield
    finally:
        worker.stop()
        for thread in started:
            thread.join()


def test_a_failing_entry_is_logged_retried_and_kept_as_a_dead_letter(stream, group, caplog):
    added = stream.add({"n": "x"})
    letters = shmq.DeadLetters(group)
    with running(shmq.Worker(group, lambda e: int(e["n"]), max_deliveries=3, retry_delay=0)):
        eventually(letters.list)
    (letter,) = letters.list()
    assert letter["dead.error"].startswith(b"ValueError: invalid literal")
    assert sum(record.exc_info is not None for record in caplog.records) == 3
    assert "dead_lettered" in caplog.text

    assert letters.retry([letter["dead.id"]]) == 1
    kept = []
    assert serve(group, 1, lambda entry, job: kept.append(entry)).acknowledged == 1
    assert (kept[0].id, dict(kept[0])) == (added, {"n": b"x"})


@pytest.mark.parametrize("verb", ["retry", "drop"])
def test_dead_letters_are_chosen_as_themselves_or_by_their_entries_ids(stream, group, verb):
    other = stream.group("other")
    added = [stream.add({"n": n}) for n in range(6)]
    for one in (group, other):
        serve(one, 6, lambda entry, job: job.reject("no"))
    letters = shmq.DeadLetters(group)
    act, listed = getattr(letters, verb), letters.list()
    assert act(shmq.DeadLetters(other).list()) == act([]) == 0
    with pytest.raises(ValueError, match="no dead letter"):
        act([listed[0], stream.range()[0]])
    assert act([listed[0], added[1], listed[3]]) == 3
    assert act(listed[4]) == 1
    assert [letter["n"] for letter in letters.list()] == [b"2", b"5"]
    assert act(listed) == 2


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("max_deliveries", -1, "`max_deliveries` must be at least 1, but is -1"),
        ("max_deliveries", 0, "`max_deliveries` must be at least 1, but is 0"),
        ("max_deliveries", 2**64, "`max_deliveries` must be at most 1048575"),
        ("lease", 0, "lease must be above zero"),
        ("order_by", "", "order_by must name a field"),
    ],
)
def test_a_bad_option_is_refused_before_a_run(group, option, value, message):
    with pytest.raises(ValueError, match=message):
        shmq.Worker(group, id, **{option: value})


def test_priorities_schedules_and_the_jobs_controls(store, stream, group):
    urgent = store.stream("urgent")
    stream.add(b"reject")
    stream.schedule(b"scheduled", datetime.timedelta(milliseconds=200))
    assert stream.cancel(stream.schedule(b"cancelled", at=time.time() + 0.1))
    urgent.add(b"retry")
    seen, events, jobs = [], [], []

    def handle(entry, job):
        jobs.append(job)
        seen.append(entry["payload"])
        assert job.extend_lease()
        if seen == [b"retry"]:
            job.retry_after(0.05)
        elif seen[-1] == b"reject":
            job.reject("no")

    stats = serve([urgent.group("g"), group], 4, handle, on_event=events.append)
    assert seen[0] == b"retry" and sorted(seen[1:]) == [b"reject", b"retry", b"scheduled"]
    assert [event.kind for event in events] == ["postponed", "dead_lettered"]
    assert (stats.acknowledged, stats.postponed, stats.dead_lettered) == (2, 1, 1)
    with pytest.raises(ValueError, match="has returned"):
        jobs[0].reject("too late")


def test_each_key_keeps_its_order_among_threads(stream, group):
    stream.add_batch({"key": n % 3, "n": n} for n in range(90))
    seen = []

    def handle(entry):
        time.sleep(0.003 * (int(entry["n"]) % 2))
        seen.append(int(entry["n"]))

    with running(shmq.Worker(group, handle, order_by="key"), threads=5):
        eventually(lambda: len(seen) == 90)
    for key in range(3):
        assert [n for n in seen if n % 3 == key] == list(range(key, 90, 3))


def test_requests(stream, group):
    async def several():
        with stream.requester() as requester:
            sent = {requester.send({"n": n}): n for n in range(5)}
            return {sent[one.request]: int(one.response["twice"]) async for one in requester}

    assert stream.request({"n": 0}, timeout=0.01) is None
    worker = shmq.Worker(group, lambda entry, job: job.reply({"twice": 2 * int(entry["n"])}))
    with running(worker):
        assert stream.request({"n": 21}, timeout=PATIENCE)["twice"] == b"42"
        assert asyncio.run(several()) == {n: 2 * n for n in range(5)}


def test_each_task_gets_the_reply_to_its_own_request(store, stream, group):
    put_off = set()

    def answer(entry, job):
        if int(entry["n"]) % 2 == 0 and entry.id not in put_off:
            put_off.add(entry.id)
            return job.retry_after(0.02)
        job.reply(entry["n"])

    async def main():
        calls = [stream.request_async({"n": n}, timeout=PATIENCE) for n in range(20)]
        tasks = list(map(asyncio.ensure_future, calls))
        await asyncio.sleep(0)
        tasks.pop().cancel()
        assert await store.stream("unserved").request_async(b"x", timeout=0.01) is None
        return [int(reply["payload"]) for reply in await asyncio.gather(*tasks)]

    with running(shmq.Worker(group, answer)):
        for _ in range(2):
            assert asyncio.run(main()) == list(range(19))


def test_a_handler_can_keep_its_array(store):
    ring = store.stream("ring", capacity=1 << 20, policy="drop_oldest")
    ring.add_array(np.full(5000, 7, "u1"))
    kept = []
    serve(ring.group("g"), 1, lambda entry, job: kept.append(entry.array()))
    lap(ring)
    assert (kept[0] == 7).all()


def test_a_killed_workers_job_is_taken_over(store, stream, group):
    stream.add(b"job")
    code = "shmq.Worker(store.stream('s').group('g'), lambda e: (print(), time.sleep(600))).run()"
    seen = []
    with program(store, code) as child:
        child.stdout.readline()
        with running(shmq.Worker(group, seen.append, retry_delay=0)):
            await_sleepers(store, "s")
            assert seen == []
            child.kill()
            eventually(lambda: group.pending_count() == 0)
    assert [(entry["payload"], entry.deliveries) for entry in seen] == [(b"job", 2)]


def test_an_interrupted_handlers_entry_goes_back_unblamed(stream, group):
    stream.add(b"job")
    worker = shmq.Worker(group, lambda entry: signal.raise_signal(signal.SIGINT))
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            worker.run()
    seen = []
    serve(group, 1, lambda entry, job: seen.append(entry.deliveries))
    assert seen == [1]


def test_sigterm_can_stop_an_idle_worker(store, group):
    code = """
        import signal
        worker = shmq.Worker(store.stream("s").group("g"), print)
        signal.signal(signal.SIGTERM, lambda *_: worker.stop())
        print(worker.run().acknowledged)
    """
    with program(store, code) as child:
        await_sleepers(store, "s")
        child.terminate()
        assert (child.stdout.read(), child.wait()) == ("0\n", 0)


def exit_with_payload(entry):
    sys.exit(int(entry["payload"]))


def test_a_worker_can_be_sent_to_a_spawned_process(stream, group):
    stream.add(b"7")
    worker = shmq.Worker(group, exit_with_payload)
    child = multiprocessing.get_context("spawn").Process(target=worker.run)
    child.start()
    child.join(PATIENCE)
    assert child.exitcode == 7


def test_a_handler_that_could_not_work_is_refused(stream, group):
    async def later(entry):
        pass

    stream.add(b"job")
    for handler in (later, lambda: None, lambda entry: (yield), lambda entry: later(entry)):
        with pytest.raises(TypeError, match="handler"):
            shmq.Worker(group, handler).run()
    assert group.pending_count() == 1
