import contextlib
import subprocess
import sys
import textwrap
import time

import shmq

# Longer than anything that works takes, even on a busy machine.
PATIENCE = 60


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)


def await_sleepers(store, name, count=1):
    def sleepers():
        key = shmq.Observer(store.path).key(name)
        in_groups = sum(one.state == "asleep" for group in key.groups for one in group.consumers)
        return len(key.sleeping_readers) + len(key.blocked_writers) + in_groups

    eventually(lambda: sleepers() >= count)


def lap(stream, size=1000):
    """Reuses all the memory of a stream that drops its oldest entries."""
    for _ in range(4 * stream.info().capacity // size):
        stream.add(b"\xff" * size)


@contextlib.contextmanager
def program(store, code):
    """Another interpreter, in which `store` is open."""
    prelude = "import shmq, sys, time\nstore = shmq.Store(sys.argv[1])\n"
    command = [sys.executable, "-u", "-c", prelude + textwrap.dedent(code), store.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            child.kill()
