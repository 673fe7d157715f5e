"""Streams, consumer groups, lists, pub/sub and keys in shared memory, with no server.

Start at `Store`. Names come back as `str` and values as `bytes`; either may be given as `str` or
as any buffer. Durations are seconds or a `timedelta`, and moments are a `datetime` or seconds
since the epoch.
"""

from math import inf as _inf

from ._frames import ArrayReservation as ArrayReservation
from ._frames import Reservation as Reservation
from ._native import *  # noqa: F403
from ._native import _version
from ._sources import Consumer as Consumer
from ._sources import List as List
from ._sources import Publications as Publications
from ._sources import Reader as Reader
from ._sources import Requester as Requester
from ._sources import Selector as Selector
from ._sources import Subscriber as Subscriber
from ._store import Group as Group
from ._store import Keys as Keys
from ._store import Observer as Observer
from ._store import Store as Store
from ._store import Stream as Stream
from ._store import remove_store as remove_store
from ._types import Message as Message
from ._types import Seconds as Seconds
from ._types import Start as Start
from ._waiting import MissedWarning as MissedWarning
from ._worker import Worker as Worker

__version__: str = _version()

FOREVER: float = _inf
"""For `block`: wait with no limit."""

# For help() and `import *`. Type checkers work it out for themselves.
globals()["__all__"] = sorted(
    name for name in globals() if not name.startswith("_") and not name.endswith("Base")
)
