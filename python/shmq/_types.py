"""Names for the types of arguments."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from ._native import Entry, Id

if TYPE_CHECKING:
    from typing_extensions import Buffer
else:
    Buffer = bytes | bytearray | memoryview

Data: TypeAlias = str | Buffer
Fields: TypeAlias = Mapping[Any, Any] | Sequence[tuple[Data, Data | float | Id]]
Message: TypeAlias = Fields | Data | Entry
Seconds: TypeAlias = float | timedelta
Start: TypeAlias = Id | str | float | datetime
Policy: TypeAlias = Literal["recycle_consumed", "drop_oldest", "keep_all"]
