"""Names for the types of arguments. Only type checkers import this."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, TypeAlias

from typing_extensions import Buffer

from ._native import Entry, Id

Data: TypeAlias = str | Buffer
Fields: TypeAlias = Mapping[Any, Data | float] | Sequence[tuple[Data, Data | float]]
Message: TypeAlias = Fields | Data | Entry
Seconds: TypeAlias = float | timedelta
Start: TypeAlias = Id | str | float | datetime
Policy: TypeAlias = Literal["recycle_consumed", "drop_oldest", "keep_all"]
