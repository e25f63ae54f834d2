"""The processes that run one command together. `torchrun` starts them, and Accelerate connects them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

from fusiontrack_cli.errors import InputError

if TYPE_CHECKING:  # a single process loads torch only when it needs a model, and Accelerate never
    from torch import Tensor, nn

T = TypeVar("T")
TRAINING_TIMEOUT, TRACKING_TIMEOUT = timedelta(hours=6), timedelta(days=20)
"""The longest wait: for the first process to score a model, and for another process to track all of its videos."""


@dataclass(frozen=True)
class ProcessGroup:
    """This process's place among them. By default it is alone, and nothing here costs anything.

    All processes make the same calls in the same order, whatever their data holds, so none waits for ever.

    device:    the name of this process's own; None leaves the choice to `choose_device`
    connected: False where a launcher gave only RANK and WORLD_SIZE, so the processes can exchange nothing
    """

    rank: int = 0
    size: int = 1
    device: str | None = None
    connected: bool = True

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def gathered(self, item: T) -> list[T]:
        """Each process's item."""
        if self.size == 1:
            return [item]
        from accelerate.utils import gather_object

        return gather_object([item])

    def on_all(self, work: Callable[[], T]) -> T:
        """Each process does the work and keeps its own result. If one complains about the input, they all do."""
        if self.size == 1:
            return work()
        try:
            result = work()
        except (InputError, OSError) as error:
            self.gathered(str(error))
            raise
        for complaint in self.gathered(""):
            if complaint:
                raise InputError(complaint)
        return result

    def from_first(self, work: Callable[[], T]) -> T:
        """Only the first process does the work. All get its result, or its complaint about the input."""
        if self.size == 1:
            return work()
        from accelerate.utils import broadcast_object_list

        return broadcast_object_list([self.on_all(lambda: work() if self.is_first else None)])[0]

    def total(self, tensor: "Tensor") -> "Tensor":
        return self._reduced(tensor, "SUM")

    def largest(self, tensor: "Tensor") -> "Tensor":
        return self._reduced(tensor, "MAX")

    def copy_weights(self, model: "nn.Module") -> None:
        """From the first process to the others."""
        if self.size > 1:
            from accelerate.utils import broadcast

            broadcast(list(model.state_dict().values()))

    def add_gradients(self, parameters: Sequence["nn.Parameter"]) -> None:
        """Sum them in one exchange. A parameter that no process used keeps none, as it would in a single process."""
        if self.size == 1:
            return
        import torch

        used = parameters[0].new_tensor([parameter.grad is not None for parameter in parameters])
        own = [(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in parameters]
        *gradients, users = self.total(torch.cat([*own, used])).split([*map(len, own), len(used)])
        for parameter, gradient, count in zip(parameters, gradients, users.tolist(), strict=True):
            parameter.grad = torch.empty_like(parameter).copy_(gradient.view_as(parameter)) if count else None

    def _reduced(self, tensor: "Tensor", operation: str) -> "Tensor":
        if self.size > 1:
            from torch import distributed

            tensor = tensor.to(self.device, copy=True)
            distributed.all_reduce(tensor, getattr(distributed.ReduceOp, operation))
        return tensor


@contextmanager
def process_group(device: str | None, training: bool = False) -> Iterator[ProcessGroup]:
    """Join the other processes, if there are any. Each gets a GPU of its own.

    Leaving waits for the others, because torchrun ends them all as soon as one exits with an error.

    training: they exchange tensors all the time, so they can't share a GPU, and one that fails leaves at once
    """
    try:
        rank, size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    except ValueError:
        rank = size = 0
    if not 0 <= rank < size:
        raise InputError("The environment's RANK must be a whole number from 0 to WORLD_SIZE - 1.")
    if size == 1:
        yield ProcessGroup(device=device)
        return
    device = _training_device(device, rank) if training else _own_device(device, rank)
    if not training and "TORCHELASTIC_RUN_ID" not in os.environ:
        yield ProcessGroup(rank, size, device, connected=False)
        return
    if "MASTER_ADDR" not in os.environ:
        raise InputError(f"WORLD_SIZE is {size}, but torchrun did not start this. Use torchrun, or unset it.")
    from accelerate import PartialState

    on_gpus, timeout = training and device == "cuda", TRAINING_TIMEOUT if training else TRACKING_TIMEOUT
    state = PartialState(cpu=not on_gpus, backend="nccl" if on_gpus else "gloo", timeout=timeout)
    try:
        yield ProcessGroup(rank, size, str(state.device) if on_gpus else device)
    except InputError:
        if not training:
            state.wait_for_everyone()
        raise
    state.wait_for_everyone()
    state.destroy_process_group()


def _own_device(name: str | None, rank: int) -> str | None:
    """The machine's GPUs are dealt out in turn, unless a device was named."""
    if name not in (None, "cuda"):
        return name
    import torch

    from fusiontrack_cli.runtime.device import gpu_or_cpu

    if not (gpus := torch.cuda.device_count()):
        return name
    gpu = f"cuda:{int(os.environ.get('LOCAL_RANK', rank)) % gpus}"
    return gpu if name else gpu_or_cpu(gpu)


def _training_device(name: str | None, rank: int) -> str:
    """Its kind, since Accelerate picks the GPU."""
    import torch

    if name not in (None, "cpu", "cuda"):
        raise InputError(f"--device {name} would put every process on one GPU. Choose with CUDA_VISIBLE_DEVICES.")
    if _own_device(name, rank) in (None, "cpu"):
        return "cpu"
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > gpus:
        advice = f"Give torchrun --nproc-per-node {gpus}." if gpus else "Try --device cpu."
        raise InputError(f"This machine has fewer GPUs than processes. {advice}")
    return "cuda"
