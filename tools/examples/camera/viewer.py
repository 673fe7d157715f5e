"""Looks at the newest frame of shmq_camera, more slowly than frames come. Usage: viewer.py STORE"""

import sys
import time

import shmq


def main(store: str) -> None:
    reader = shmq.Store(store).stream("frames").reader("newest")
    while (frame := reader.read_newest(block=shmq.FOREVER)) is not None:
        image = frame.array()  # No copy. The pixels stay as they are for as long as it lives.
        time.sleep(0.15)  # Stands in for a model. Meanwhile the camera goes once round its ring.
        print(f"frame {int(frame['number'])}: brightness {image[::8, ::8].mean():.3f}", flush=True)
        del frame, image  # So that it holds no frame while it waits.


if __name__ == "__main__":
    main(sys.argv[1])
