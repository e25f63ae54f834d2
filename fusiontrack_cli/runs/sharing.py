"""Sharing videos among the processes that `torchrun` starts."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from fusiontrack_cli.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    """This process's place among those of one command. `store` is torchrun's key-value store, if it started them."""

    rank: int = 0
    size: int = 1
    store: Any = None

    def share(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.size]

    def agree(self, key: str, decide: Callable[[], str]) -> str:
        """What `decide` gives in the first process."""
        if self.size == 1:
            return decide()
        if self.store is None:
            raise InputError(f"These {self.size} processes were not started by torchrun. Give them all one -o DIR.")
        if self.rank == 0:
            self.store.set(key, decide())
        return self.store.get(key).decode()

    def device(self, chosen: str | None) -> str | None:
        """Each process on a machine gets a GPU of its own, unless one was named."""
        if self.size == 1 or chosen not in (None, "cuda"):
            return chosen
        import torch

        count = torch.cuda.device_count()
        return f"cuda:{int(os.environ.get('LOCAL_RANK', self.rank)) % count}" if count else chosen


@contextmanager
def team() -> Iterator[Team]:
    """Leaving waits for the others, because torchrun ends them all as soon as one exits with an error."""
    try:
        rank, size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    except ValueError:
        rank = size = 0
    if not 0 <= rank < size:
        raise InputError("The environment's RANK must be a whole number from 0 to WORLD_SIZE - 1.")
    if size == 1 or "TORCHELASTIC_RUN_ID" not in os.environ:
        yield Team(rank, size)
        return
    from torch import distributed

    store, _, _ = next(distributed.rendezvous("env://", timeout=timedelta(days=20)))
    store = distributed.PrefixStore(f"fusiontrack/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}", store)

    def wait_for_all() -> None:
        store.set(f"done/{rank}", "")
        store.wait([f"done/{other}" for other in range(size)])

    try:
        yield Team(rank, size, store)
    except InputError:
        wait_for_all()
        raise
    wait_for_all()
