"""Measures the Python package beside multiprocessing.Queue, pyzmq and redis-py.

Each measure runs between two processes on two CPUs. The entrants take turns, and the median of the
rounds counts. Each runs both with a CPU for each process and with the kernel choosing, which suits
background threads, and its better figure counts. shmq and Redis acknowledge every message.
"""

import argparse
import contextlib
import multiprocessing
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import redis
import zmq
from numpy.typing import NDArray

import shmq

PAYLOAD = bytes(range(64))
BATCH = 64
SHAPE = (1080, 1920, 3)
FORK = multiprocessing.get_context("fork")
CPUS = sorted(os.sched_getaffinity(0))[:2]
Image = NDArray[np.uint8]


class Link:
    """One direction between two processes. Each calls its `open_` method after the fork."""

    def __init__(self, place: str) -> None:
        self.place = place

    def open_sender(self) -> None: ...
    def open_receiver(self) -> None: ...
    def send_many(self, count: int) -> None: ...
    def receive_many(self, count: int) -> int:
        """Returns how many bytes came."""
        raise NotImplementedError

    def send(self) -> None:
        self.send_many(1)

    def receive(self) -> None:
        self.receive_many(1)

    def send_image(self, fill: Callable[[Image], None]) -> None: ...
    def receive_image(self) -> Image:
        raise NotImplementedError


class Shmq(Link):
    def open_sender(self) -> None:
        self.stream = shmq.Store(self.place).stream("s", capacity=48 << 20, groups=["g"])

    def open_receiver(self) -> None:
        self.open_sender()
        self.me = self.stream.group("g").consumer("me")

    def send_many(self, count: int) -> None:
        add = self.stream.add
        for _ in range(count):
            add(PAYLOAD, block=60.0)

    def receive_many(self, count: int) -> int:
        size = 0
        while count > 0:
            batch = self.me.read(BATCH, block=60.0)
            for payload in batch.payloads():
                size += len(payload)
            count -= self.me.ack(batch)
        return size

    def send(self) -> None:
        self.stream.add(PAYLOAD)

    def receive(self) -> None:
        batch = self.me.read(1, block=60.0, spin=60.0)
        batch.payloads()
        self.me.ack(batch)

    def send_image(self, fill: Callable[[Image], None]) -> None:
        with self.stream.reserve_array(SHAPE, np.uint8, block=60.0) as image:
            fill(image)

    def receive_image(self) -> Image:
        entry = self.me.read(1, block=60.0)[0]
        self.me.ack(entry)
        return entry.array()


class ShmqEntries(Shmq):
    """Takes each entry as an object, and acknowledges it by itself."""

    def receive_many(self, count: int) -> int:
        size, me = 0, self.me
        while count > 0:
            for entry in me.read(BATCH, block=60.0):
                size += len(entry["payload"])
                count -= me.ack(entry)
        return size


class ShmqBatches(Shmq):
    def send_many(self, count: int) -> None:
        for _ in range(count // BATCH):
            self.stream.add_batch([PAYLOAD] * BATCH, block=60.0)


class Queue(Link):
    def __init__(self, place: str) -> None:
        self.queue: multiprocessing.Queue[Any] = FORK.Queue()
        self.image = np.zeros(SHAPE, np.uint8)

    def send_many(self, count: int) -> None:
        put = self.queue.put
        for _ in range(count):
            put(PAYLOAD)

    def receive_many(self, count: int) -> int:
        size, get = 0, self.queue.get
        for _ in range(count):
            size += len(get())
        return size

    def send_image(self, fill: Callable[[Image], None]) -> None:
        fill(self.image)
        self.queue.put(self.image)

    def receive_image(self) -> Image:
        return self.queue.get()


class Zmq(Link):
    def open(self, kind: int) -> zmq.Socket[bytes]:
        self.context = zmq.Context()
        self.context.setsockopt(zmq.SNDHWM, 0)
        self.context.setsockopt(zmq.RCVHWM, 0)
        return self.context.socket(kind)

    def open_sender(self) -> None:
        self.socket = self.open(zmq.PUSH)
        self.socket.connect(f"ipc://{self.place}")
        self.image = np.zeros(SHAPE, np.uint8)

    def open_receiver(self) -> None:
        self.socket = self.open(zmq.PULL)
        self.socket.bind(f"ipc://{self.place}")

    def send_many(self, count: int) -> None:
        send = self.socket.send
        for _ in range(count):
            send(PAYLOAD)

    def receive_many(self, count: int) -> int:
        size, receive = 0, self.socket.recv
        for _ in range(count):
            size += len(receive())
        return size

    def send_image(self, fill: Callable[[Image], None]) -> None:
        fill(self.image)
        self.socket.send(self.image, copy=False)

    def receive_image(self) -> Image:
        return np.frombuffer(self.socket.recv(copy=False), np.uint8).reshape(SHAPE)


class Redis(Link):
    socket = ""

    def open_sender(self) -> None:
        self.client = redis.Redis(unix_socket_path=self.socket)
        with contextlib.suppress(redis.ResponseError):  # The other end may have been first.
            self.client.xgroup_create(self.place, "g", "0", mkstream=True)
        self.image = np.zeros(SHAPE, np.uint8)

    open_receiver = open_sender

    def send_many(self, count: int) -> None:
        for _ in range(count):
            self.client.xadd(self.place, {"p": PAYLOAD})

    def take(self) -> list[bytes]:
        ((_, entries),) = self.client.xreadgroup("g", "me", {self.place: ">"}, BATCH, block=0)
        self.client.xack(self.place, "g", *(key for key, _ in entries))
        return [fields[b"p"] for _, fields in entries]

    def receive_many(self, count: int) -> int:
        size = 0
        while count > 0:
            payloads = self.take()
            size += sum(map(len, payloads))
            count -= len(payloads)
        return size

    def send_image(self, fill: Callable[[Image], None]) -> None:
        fill(self.image)
        self.client.xadd(self.place, {"p": self.image.data.cast("B")}, maxlen=1, approximate=False)

    def receive_image(self) -> Image:
        return np.frombuffer(self.take()[0], np.uint8).reshape(SHAPE)


class RedisBatches(Redis):
    def send_many(self, count: int) -> None:
        for _ in range(count // BATCH):
            pipeline = self.client.pipeline(transaction=False)
            for _ in range(BATCH):
                pipeline.xadd(self.place, {"p": PAYLOAD})
            pipeline.execute()


def in_two_processes(
    is_pinned: bool, first: Callable[[], None], second: Callable[[], float]
) -> float:
    """Returns what `second` does."""
    result, finished = FORK.Value("d"), FORK.Barrier(2, timeout=120)

    def play(side: int) -> None:
        os.sched_setaffinity(0, [CPUS[side]] if is_pinned else CPUS)
        if side == 0:
            first()
        else:
            result.value = second()
        finished.wait()  # A sender's background thread may still be sending.

    children = [FORK.Process(target=play, args=(side,)) for side in (0, 1)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    if any(child.exitcode != 0 for child in children):
        raise SystemExit("a measure has failed")
    return float(result.value)


def throughput(kind: type[Link], place: str, count: int, is_pinned: bool) -> float:
    """Millions of messages a second, after as many to warm up."""
    link, ready = kind(place), FORK.Barrier(2, timeout=120)

    def send() -> None:
        link.open_sender()
        for _ in range(2):
            ready.wait()
            link.send_many(count)

    def receive() -> float:
        link.open_receiver()
        for _ in range(2):
            ready.wait()
            start = time.perf_counter()
            if link.receive_many(count) != count * len(PAYLOAD):
                raise SystemExit("a message was lost")
        return count / (time.perf_counter() - start) / 1e6

    return in_two_processes(is_pinned, send, receive)


def round_trip(kind: type[Link], place: str, count: int, is_pinned: bool) -> float:
    """The median, in microseconds."""
    there, back = kind(place + "-there"), kind(place + "-back")

    def answer() -> None:
        there.open_receiver()
        back.open_sender()
        for _ in range(count):
            there.receive()
            back.send()

    def ask() -> float:
        back.open_receiver()
        there.open_sender()
        times = []
        for _ in range(count):
            start = time.perf_counter()
            there.send()
            back.receive()
            times.append(time.perf_counter() - start)
        return statistics.median(times) * 1e6

    return in_two_processes(is_pinned, answer, ask)


def frame(kind: type[Link], place: str, count: int, is_pinned: bool) -> float:
    """The median microseconds from asking for an array until the sleeping receiver has it.

    Filling it is left out, since that costs everyone the same.
    """
    link, ready, times = kind(place), FORK.Barrier(2, timeout=120), FORK.RawArray("d", 2)

    def send() -> None:
        link.open_sender()

        def fill(image: Image) -> None:
            start = time.perf_counter()
            image.fill(number % 256)
            times[1] = time.perf_counter() - start

        for number in range(count):  # noqa: B007
            ready.wait()
            time.sleep(0.001)
            times[0] = time.perf_counter()
            link.send_image(fill)

    def receive() -> float:
        link.open_receiver()
        delays = []
        for number in range(count):
            ready.wait()
            image = link.receive_image()
            delays.append(time.perf_counter() - times[0] - times[1])
            if image[0, 0, 0] != number % 256 or image[-1, -1, -1] != number % 256:
                raise SystemExit("a frame was damaged")
            del image
        return statistics.median(delays) * 1e6

    return in_two_processes(is_pinned, send, receive)


@dataclass
class Measure:
    name: str
    unit: str
    run: Callable[[type[Link], str, int, bool], float]
    counts: dict[type[Link], int]
    target: str
    figure: Callable[[dict[type[Link], float]], float]
    is_met: Callable[[float], bool]


MEASURES = [
    Measure(
        "single",
        "million/s",
        throughput,
        {Shmq: 1 << 20, ShmqEntries: 1 << 20, Queue: 1 << 15, Zmq: 1 << 18, Redis: 1 << 11},
        "at least 10 times Queue",
        lambda results: results[Shmq] / results[Queue],
        lambda ratio: ratio >= 10,
    ),
    Measure(
        "batches",
        "million/s",
        throughput,
        {ShmqBatches: 1 << 21, Zmq: 1 << 18, RedisBatches: 1 << 13},
        "at least 2 times Zmq",
        lambda results: results[ShmqBatches] / results[Zmq],
        lambda ratio: ratio >= 2,
    ),
    Measure(
        "round_trip",
        "microseconds",
        round_trip,
        {Shmq: 50_000, Queue: 1000, Zmq: 1000, Redis: 300},
        "under 3 microseconds",
        lambda results: results[Shmq],
        lambda time: time < 3,
    ),
    Measure(
        "frame",
        "microseconds",
        frame,
        {Shmq: 100, Queue: 20, Zmq: 50, Redis: 15},
        "at least 10 times faster than the best other",
        lambda results: min(t for kind, t in results.items() if kind is not Shmq) / results[Shmq],
        lambda ratio: ratio >= 10,
    ),
]


@contextlib.contextmanager
def redis_server(directory: str) -> Iterator[bool]:
    program = os.environ.get("SHMQ_REDIS_SERVER") or shutil.which("redis-server")
    if program is None:
        print("Redis is skipped: put redis-server on PATH, or set SHMQ_REDIS_SERVER")
        yield False
        return
    Redis.socket = f"{directory}/redis"
    command = [program, "--port", "0", "--unixsocket", Redis.socket, "--save", ""]
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL) as server:
        try:
            while not os.path.exists(Redis.socket) and server.poll() is None:
                time.sleep(0.01)
            yield True
        finally:
            server.kill()


def report(measure: Measure, kinds: list[type[Link]], rounds: int, top: str) -> None:
    values: dict[tuple[type[Link], bool], list[float]] = {
        (kind, is_pinned): [] for kind in kinds for is_pinned in (True, False)
    }
    for _ in range(rounds):
        for (kind, is_pinned), own in values.items():
            with tempfile.TemporaryDirectory(dir=top) as place:
                own.append(measure.run(kind, place + "/link", measure.counts[kind], is_pinned))
    print(f"{measure.name}, in {measure.unit}")
    better = max if measure.run is throughput else min
    results = {}
    for kind in kinds:
        own = better(values[kind, True], values[kind, False], key=statistics.median)
        results[kind] = statistics.median(own)
        print(f"  {kind.__name__:<14}{results[kind]:>12.3f}  ({min(own):.3f} to {max(own):.3f})")
    figure = measure.figure(results)
    verdict = "met" if measure.is_met(figure) else "MISSED"
    print(f"  {measure.target}: {figure:.2f}, {verdict}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-m", "--measure", action="append", choices=[m.name for m in MEASURES])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if len(CPUS) < 2:
        raise SystemExit("this needs two CPUs")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as top, redis_server(top) as has_redis:
        for measure in MEASURES:
            if not options.measure or measure.name in options.measure:
                kinds = [k for k in measure.counts if has_redis or not issubclass(k, Redis)]
                report(measure, kinds, options.rounds, top)


if __name__ == "__main__":
    main()
