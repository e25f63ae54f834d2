"""Starting a model from other weights: ours, or a published detector's. No code is ever unpickled."""

import argparse
import pickle
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.model.encoders.trunk.checkpoint import REPOSITORY, find_checkpoint
from fusiontrack_cli.model.loading.checkpoint import HEADER, load_model, shipped_models
from fusiontrack_cli.model.loading.detr_names import renamed
from fusiontrack_cli.model.loading.hub import downloading
from fusiontrack_cli.model.network import FusionTrack

FILES = ("model.safetensors", "pytorch_model.bin")
"""What a `transformers` folder or hub repository keeps its weights in."""
SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".ckpt")


@dataclass(frozen=True)
class InitReport:
    """Tensors by our names. loaded, fresh: the model's, taken or left as they were;  unused: the source's others"""

    source: str
    loaded: list[str]
    fresh: list[str]
    unused: list[str]
    notes: list[str]

    def __str__(self) -> str:
        lines = [f"{self.source}: loaded {len(self.loaded)} of {len(self.loaded) + len(self.fresh)} tensors."]
        for title, names in (("Loaded", self.loaded), ("New", self.fresh), ("Not used", self.unused)):
            if names:
                parts = ", ".join(f"{part} ({count})" for part, count in Counter(map(_part, names)).items())
                lines.append(f"  {title}: {parts}")
        return "\n".join(lines + [f"  {note}" for note in self.notes])


def initialise(model: FusionTrack, source: str | Path) -> InitReport:
    """Load every tensor of `source` that fits.

    source: a shipped model's name or our `.safetensors`; DAB-Deformable-DETR's `.pth`; a Deformable DETR in the
            `transformers` format, as a folder, a file or a hub name; or "trunk", for DETR's ResNet
    """
    given, own = _read(str(source)), model.state_dict()
    fitting: dict[str, Tensor] = {}
    notes: dict[str, None] = {}
    for name in (name for name in own if name in given):
        tensor, ours = given[name], own[name]
        if tensor.shape == ours.shape:
            fitting[name] = tensor
        elif ".classify." in name and tensor.shape[1:] == ours.shape[1:]:
            notes[f"It has {len(tensor)} classes and the model {len(ours)}, so the class heads start anew."] = None
        elif (wider := _widened(name, tensor, ours)) is not None:
            fitting[name] = wider
            notes["Its FFNs are narrower. The added units start with no effect."] = None
        else:
            notes[f"Some tensors of {_part(name)} have another shape, and start anew."] = None
    if not fitting:
        raise InputError(
            f"{source}: none of its tensors fits this model. DETR checkpoints suit the presets "
            "fusiontrack-paper and tgformer-paper; the others start from FusionTrack weights."
        )
    if damaged := next((name for name, tensor in fitting.items() if not tensor.isfinite().all()), None):
        raise InputError(f"{source}: its tensor for {damaged} holds values that are not finite.")
    model.load_state_dict(fitting, strict=False)
    unused = [name.removeprefix("unused.") for name in given if name not in fitting]
    return InitReport(str(source), list(fitting), [name for name in own if name not in fitting], unused, list(notes))


def _widened(name: str, tensor: Tensor, ours: Tensor) -> Tensor | None:
    """An FFN's tensor with more hidden units, such that the FFN computes what it did."""
    if ".ffn.0." in name and tensor.shape[1:] == ours.shape[1:] and len(tensor) < len(ours):
        return torch.cat([tensor.to(ours), ours[len(tensor) :]])
    if name.endswith(".ffn.2.weight") and len(tensor) == len(ours) and tensor.shape[1] < ours.shape[1]:
        return torch.nn.functional.pad(tensor, (0, ours.shape[1] - tensor.shape[1]))
    return None


def _part(name: str) -> str:
    """The part of the model that a tensor belongs to, without layer numbers."""
    words = [word for word in name.split(".") if not word.isdigit() and word not in ("weight", "bias")]
    heads = [word for word in words[2:] if word in ("detection", "tracking", "classify", "locate")]
    return ".".join(words[:2] + heads)


def _read(source: str) -> dict[str, Tensor]:
    if source in shipped_models():
        return load_model(source).state_dict()
    path = _locate(source)
    if path.suffix == ".safetensors":
        try:
            with safetensors.safe_open(path, "pt") as file:
                ours = HEADER in (file.metadata() or {})
            return load_model(path).state_dict() if ours else renamed(safetensors.torch.load_file(path))
        except safetensors.SafetensorError as error:
            raise InputError(f"{path}: not a .safetensors file, or a damaged one ({error}).") from None
    try:
        # DETR's checkpoints keep their command line beside the weights. A Namespace only holds values.
        with torch.serialization.safe_globals([argparse.Namespace]):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(f"{path}: not a checkpoint of plain tensors. Loading it might run code.") from None
    except Exception as error:  # a damaged file fails in many ways inside torch.load
        cause = str(error).partition("\n")[0][:200] or type(error).__name__
        raise InputError(f"{path}: not a PyTorch checkpoint, or a damaged one ({cause}).") from None
    content = content.get("model", content) if isinstance(content, dict) else None
    items = content.items() if isinstance(content, dict) else []
    return renamed({str(name): value for name, value in items if isinstance(value, Tensor)})


def _locate(source: str) -> Path:
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if path.is_dir() and (found := next((path / name for name in FILES if (path / name).is_file()), None)):
        return found
    if source in ("trunk", REPOSITORY):
        return find_checkpoint()
    if path.is_dir():
        raise InputError(f"{path}: this folder holds no {' or '.join(FILES)}.")
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source) and path.suffix not in SUFFIXES and not path.parent.exists():
        return _download(source)
    names = ", ".join([*shipped_models(), "trunk"])
    raise InputError(f"{source}: no such weights. Give a file, a folder, a hub name, or one of: {names}.")


def _download(repository: str) -> Path:
    import huggingface_hub as hub
    from huggingface_hub.errors import EntryNotFoundError

    with downloading(lambda cause: f"{repository}: no such folder, and the hub did not give it ({cause})."):
        try:
            return Path(hub.hf_hub_download(repository, FILES[0]))
        except EntryNotFoundError:
            return Path(hub.hf_hub_download(repository, FILES[1]))
