"""Tables whose columns have names."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Columns:
    """A dataclass whose fields are all arrays of shape (rows, ...). `table[mask]` and `table[indices]` select rows."""

    def __len__(self) -> int:
        return len(self._columns()[0])

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(column[rows] for column in self._columns()))

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(part._columns() for part in parts), strict=True)))

    def _columns(self) -> list[np.ndarray]:
        return [getattr(self, name) for name in self.__dataclass_fields__]
