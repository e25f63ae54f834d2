"""Resume state: everything that a run needs to go on exactly, in one safetensors file."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from fusiontrack_cli.atomic import atomic_write
from fusiontrack_cli.errors import InputError
from fusiontrack_cli.training.recipe import Recipe

FORMAT = 1


class Position(msgspec.Struct, frozen=True):
    """The next batch to train on, and the seconds that its stage has had."""

    stage: int = 0
    batch: int = 0
    seconds: float = 0.0


class _Version(msgspec.Struct):
    format: int


class _Header(_Version):
    recipe: Recipe
    position: Position
    logged: int = 0
    origin: str = ""


@dataclass(frozen=True)
class State:
    """logged: the bytes of the log up to here;  origin: the weights that the run was initialised from, if any"""

    position: Position
    model: dict[str, Tensor]
    optimizer: dict[int, dict[str, Tensor]]
    logged: int = 0
    origin: str = ""


def save_state(path: Path, recipe: Recipe, state: State) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in state.model.items()}
    for index, moments in state.optimizer.items():
        tensors |= {f"optimizer/{index}/{name}": tensor for name, tensor in moments.items()}
    header = msgspec.json.encode(_Header(FORMAT, recipe, state.position, state.logged, state.origin)).decode()
    atomic_write(
        path, safetensors.torch.save({name: t.cpu().contiguous() for name, t in tensors.items()}, {"training": header})
    )


def load_state(path: Path, recipe: Recipe) -> State:
    try:
        with safetensors.safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get("training", "")
        if (version := msgspec.json.decode(text, type=_Version).format) > FORMAT:
            raise InputError(f"{path}: a newer FusionTrack wrote it (format {version}). Upgrade to resume.")
        header = msgspec.json.decode(text, type=_Header)
        tensors: dict[str, torch.Tensor] = safetensors.torch.load_file(path)
    except (safetensors.SafetensorError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: this is no state that training can resume from ({error}).") from None
    if header.recipe != recipe:
        raise InputError(f"{path.parent}: it holds a run of another recipe. Give a new folder with -o.")
    state = State(header.position, {}, {}, header.logged, header.origin)
    for key, tensor in tensors.items():
        part, _, name = key.partition("/")
        if part == "model":
            state.model[name] = tensor
        else:
            index, _, name = name.partition("/")
            state.optimizer.setdefault(int(index), {})[name] = tensor
    return state
