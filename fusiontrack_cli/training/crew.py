"""The processes that train one model together. `torchrun` starts them, and Accelerate connects them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.model.device import choose_device

T = TypeVar("T")
PATIENCE = timedelta(hours=6)
"""The others wait while the first process scores the model."""


@dataclass(frozen=True)
class Crew:
    """This process's place among them. By default it is alone, and nothing here costs anything.

    All processes make the same calls in the same order, whatever their clips hold, so none waits for ever.
    """

    rank: int = 0
    size: int = 1
    accelerator: Any = None

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def from_first(self, work: Callable[[], T]) -> T:
        """Only the first process does the work. All get its result, or its complaint about the input."""
        if self.size == 1:
            return work()
        from accelerate.utils import broadcast_object_list

        outcome: list[Any] = [None, None]
        if self.is_first:
            try:
                outcome[0] = work()
            except (InputError, OSError) as error:
                outcome[1] = str(error)
        result, complaint = broadcast_object_list(outcome)
        if complaint is not None:
            raise InputError(complaint)
        return result

    def gathered(self, item: T) -> list[T]:
        """Each process's item."""
        if self.size == 1:
            return [item]
        from accelerate.utils import gather_object

        return gather_object([item])

    def total(self, tensor: Tensor) -> Tensor:
        return tensor if self.size == 1 else self.accelerator.reduce(tensor.to(self.accelerator.device), "sum")

    def largest(self, number: Tensor) -> Tensor:
        return number if self.size == 1 else self.accelerator.gather(number[None].to(self.accelerator.device)).max()

    def copy_weights(self, model: nn.Module) -> None:
        """From the first process to the others."""
        if self.size > 1:
            from accelerate.utils import broadcast

            broadcast(list(model.state_dict().values()))

    def add_gradients(self, parameters: Sequence[nn.Parameter]) -> None:
        """Sum them in one exchange. A parameter that no process used keeps none, as it would in a single process."""
        if self.size == 1:
            return
        used = parameters[0].new_tensor([parameter.grad is not None for parameter in parameters])
        own = [(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in parameters]
        *gradients, users = self.total(torch.cat([*own, used])).split([*map(len, own), len(used)])
        for parameter, gradient, count in zip(parameters, gradients, users.tolist(), strict=True):
            parameter.grad = torch.empty_like(parameter).copy_(gradient.view_as(parameter)) if count else None


@contextmanager
def assembled(device: str | None) -> Iterator[tuple[Crew, torch.device]]:
    """Join the other processes, if `torchrun` started any. Each gets a GPU of its own."""
    chosen = choose_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Crew(), chosen
        return
    if chosen.index is not None:
        raise InputError(f"--device {device} would put every process on one GPU. Choose with CUDA_VISIBLE_DEVICES.")
    if chosen.type == "cuda" and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > (gpus := torch.cuda.device_count()):
        raise InputError(f"This machine has fewer GPUs than processes. Give torchrun --nproc-per-node {gpus}.")
    from accelerate import Accelerator, InitProcessGroupKwargs

    group = InitProcessGroupKwargs("nccl" if chosen.type == "cuda" else "gloo", timeout=PATIENCE)
    accelerator = Accelerator(cpu=chosen.type == "cpu", kwargs_handlers=[group])
    crew = Crew(accelerator.process_index, accelerator.num_processes, accelerator)
    yield crew, accelerator.device if chosen.type != "cpu" else chosen
    accelerator.wait_for_everyone()
    accelerator.end_training()
