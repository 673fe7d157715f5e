import pathlib
import tempfile

import pytest

import shmq


@pytest.fixture
def scratch():
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="shmq-test-") as directory:
        yield pathlib.Path(directory)


@pytest.fixture
def store(scratch):
    return shmq.Store(scratch / "store")


@pytest.fixture
def stream(store):
    return store.stream("s")


@pytest.fixture
def group(stream):
    return stream.group("g")


@pytest.fixture
def me(group):
    return group.consumer("me")
