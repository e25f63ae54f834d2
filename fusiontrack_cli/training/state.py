"""Resume state: everything that a run needs to go on exactly, in one safetensors file."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import safetensors
import safetensors.torch
from torch import Tensor

from fusiontrack_cli.atomic import atomic_write
from fusiontrack_cli.errors import InputError
from fusiontrack_cli.training.recipe import Recipe

FORMAT = 2
"""Format 1 lacks some keys of the recipe, whose defaults give the run as it was."""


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


def recipe_to_resume(path: Path, recipe: Recipe) -> Recipe:
    """`recipe`, unless the run at `path` began when it stood for a model without `coco`, and maybe for fewer stages.

    Such a run goes on by the recipe that it stored.
    """
    if not path.exists():
        return recipe
    stored = _header(path).recipe
    names, stored_names = ([stage.name for stage in each.stages] for each in (recipe, stored))
    is_older = recipe.model.coco and not stored.model.coco and names[: len(stored_names)] == stored_names
    return stored if is_older else recipe


def _header(path: Path) -> _Header:
    try:
        with safetensors.safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get("training", "")
        if (version := msgspec.json.decode(text, type=_Version).format) > FORMAT:
            raise InputError(f"{path}: a newer FusionTrack wrote it (format {version}). Upgrade to resume.")
        return msgspec.json.decode(text, type=_Header)
    except (safetensors.SafetensorError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: this is no state that training can resume from ({error}).") from None


def load_state(path: Path, recipe: Recipe) -> State:
    header = _header(path)
    if header.recipe != recipe:
        raise InputError(f"{path.parent}: it holds a run of another recipe. Give a new folder with -o.")
    state = State(header.position, {}, {}, header.logged, header.origin)
    for key, tensor in safetensors.torch.load_file(path).items():
        part, _, name = key.partition("/")
        if part == "model":
            state.model[name] = tensor
        else:
            index, _, name = name.partition("/")
            state.optimizer.setdefault(int(index), {})[name] = tensor
    return state
