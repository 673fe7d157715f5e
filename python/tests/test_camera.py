"""The camera example, with each of its programs killed in turn, in a /dev/shm of 64 MiB."""

import os
import pathlib
import random
import subprocess
import sys
import time

import numpy as np
import pytest
from support import eventually

import shmq

VIEWER = pathlib.Path(__file__).parents[2] / "tools/examples/camera/viewer.py"
IN_OWN_SHM = [
    *("unshare", "--mount", "--propagation=private"),
    *(() if os.geteuid() == 0 else ("--map-root-user",)),
    *("sh", "-c", 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"', "sh"),
]


def bands(number):
    return ((number + np.arange(9)) % 256).astype(np.uint8)


def film_and_kill(camera, directory):
    """Runs inside the private mount."""
    recorded, seen = directory / "recorded", directory / "seen"
    recorded.mkdir()
    commands = {
        "camera": [camera, "film", "camera"],
        "recorder": [camera, "record", "camera", recorded],
        "viewer": [sys.executable, VIEWER, "camera"],
    }

    def progress():
        return len(list(recorded.glob("*.runs"))), seen.read_text().count("\n")

    def await_progress():
        frames, looks = progress()
        eventually(lambda: progress()[0] > frames + 20 and progress()[1] > looks + 1)
        assert [role for role, one in running.items() if one.poll() is not None] == []

    with seen.open("a") as log:
        running = {role: subprocess.Popen(line, stdout=log) for role, line in commands.items()}
        try:
            for role in list(commands) * (20 if os.environ.get("SHMQ_SOAK") else 2):
                await_progress()
                time.sleep(random.random() / 60)
                running[role].kill()
                running[role].wait()
                time.sleep(0.2)  # Long enough for the ring to fill.
                running[role] = subprocess.Popen(commands[role], stdout=log)
            await_progress()
            running["camera"].kill()
            running["camera"].wait()
            frames = shmq.Store("camera").stream("frames")
            group = frames.group("recorder")
            eventually(lambda: group.lag() == 0 and group.pending_count() == 0)
            print(frames.info().entries_added)
        finally:
            for one in running.values():
                one.kill()
                one.wait()


def test_no_frame_is_lost_or_torn(tmp_path):
    if "SHMQ_CAMERA" not in os.environ:
        pytest.skip("SHMQ_CAMERA does not name the example's program")
    if subprocess.run([*IN_OWN_SHM, "true"]).returncode != 0:
        pytest.skip("this user cannot make a private mount")
    run = [*IN_OWN_SHM, sys.executable, __file__, os.environ["SHMQ_CAMERA"], tmp_path]
    filmed = int(subprocess.run(run, stdout=subprocess.PIPE, check=True).stdout)

    files = {int(file.stem): file for file in (tmp_path / "recorded").glob("*.runs")}
    assert sorted(files) == list(range(filmed))
    for number, file in files.items():
        counts, words = np.fromfile(file, np.uint64).reshape(-1, 2).T
        assert counts.tolist() == [120 * 1920 * 3 // 8] * 9
        assert words.tobytes() == np.repeat(bands(number), 8).tobytes()

    looks = [line.replace(":", "").split() for line in (tmp_path / "seen").read_text().splitlines()]
    numbers = [int(look[1]) for look in looks]
    assert numbers == sorted(numbers) and len(numbers) < filmed / 2
    assert [look[3] for look in looks] == [f"{bands(n).mean():.3f}" for n in numbers]


if __name__ == "__main__":
    film_and_kill(sys.argv[1], pathlib.Path(sys.argv[2]))
