"""Finding and reading the published DETR weights."""

import os
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.model.hub import downloading
from fusiontrack_cli.model.trunk.detr import DetrTrunk

REPOSITORY = "facebook/detr-resnet-50"
REVISION = "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
FILENAME = "model.safetensors"
_REMEDY = (
    f"Get https://huggingface.co/{REPOSITORY}/resolve/{REVISION}/{FILENAME} (167 MB), "
    "put it in a folder, and set FUSIONTRACK_TRUNK to that folder."
)
_PREFIXES = {
    "backbone": "model.backbone.conv_encoder.model",
    "input_projection": "model.input_projection",
    "layers": "model.encoder.layers",
}


def _local_checkpoint() -> Path | None:
    if not (folder := os.environ.get("FUSIONTRACK_TRUNK")):
        return None
    path = Path(folder).expanduser() / FILENAME
    if not path.is_file():
        raise InputError(f"{path}: no such file. {_REMEDY}")
    return path


def checkpoint_identity() -> str:
    """Text that changes when the checkpoint does, found without reading or fetching it."""
    if path := _local_checkpoint():
        status = path.stat()
        return f"{path.resolve().as_uri()} {status.st_size} {status.st_mtime_ns}"
    return REVISION


def find_checkpoint() -> Path:
    """The file in $FUSIONTRACK_TRUNK, or else in the hub's cache, downloaded if it is not there yet."""
    if path := _local_checkpoint():
        return path

    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(REPOSITORY, FILENAME, revision=REVISION)
    if isinstance(cached, str):
        return Path(cached)
    with downloading(lambda cause: f"Cannot download the weights of {REPOSITORY} ({cause}). {_REMEDY}"):
        # One short request first: offline, the download itself would retry for half a minute or more.
        hub.get_hf_file_metadata(hub.hf_hub_url(REPOSITORY, FILENAME, revision=REVISION), token=False, timeout=5)
        return Path(hub.hf_hub_download(REPOSITORY, FILENAME, revision=REVISION, token=False))


def published_name(name: str) -> str:
    """What the published file calls one of `DetrTrunk`'s tensors."""
    part, _, rest = name.partition(".")
    return f"{_PREFIXES[part]}.{rest}"


def read_trunk(path: Path) -> DetrTrunk:
    """The frozen trunk in float32 on the CPU, with batch norm folded."""
    with torch.device("meta"):
        trunk = DetrTrunk()
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(published_name(name)).float() for name in trunk.state_dict()}
        trunk.load_state_dict(tensors, assign=True)
    except (SafetensorError, RuntimeError, OSError) as error:
        raise InputError(f"{path}: cannot be read as the weights of {REPOSITORY} ({error}). {_REMEDY}") from error
    trunk.backbone.fold_batch_norm()
    return trunk.requires_grad_(False).eval()
