"""Reading and writing files of weights."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from lightning_ttt.backbones.frn import FRNBackbone, FRNSettings
from lightning_ttt.backbones.parcnet import PARCnetBackbone, PARCnetSettings
from lightning_ttt.checkpoints.published import Weights, from_published
from lightning_ttt.files import replacing

FORMAT_VERSION = 1
HEADER_KEY = "lightning_ttt"
SHIPPED = ("parcnet", "frn")

BuiltIn = PARCnetBackbone | FRNBackbone

_BUILDERS: dict[str, Callable[..., BuiltIn]] = {
    "parcnet": lambda **settings: PARCnetBackbone(PARCnetSettings(**settings)),
    "frn": lambda **settings: FRNBackbone(FRNSettings(**settings)),
}


def header(backbone: BuiltIn) -> dict[str, Any]:
    """What a file needs, beside the weights, to rebuild the backbone. Plain values only."""
    return _header(backbone.name, backbone.settings)


def _header(name: str, settings: PARCnetSettings | FRNSettings) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "backbone": name, "settings": asdict(settings)}


def save_backbone(backbone: BuiltIn, path: Path, credit: str = "") -> None:
    """Write a safetensors file. ``credit`` names the training data."""
    weights = {name: tensor.contiguous() for name, tensor in backbone.state_dict().items()}
    metadata = {HEADER_KEY: json.dumps(header(backbone) | {"credit": credit})}
    with replacing(path) as draft:
        draft.write_bytes(safetensors.torch.save(weights, metadata))


def load_backbone(model: str | Path) -> BuiltIn:
    """Load shipped weights by name, or a checkpoint by path. No file can run code."""
    path = Path(model)
    if model in SHIPPED:
        path = Path(__file__).parents[1] / "weights" / f"{model}.safetensors"
    if not path.is_file():
        raise FileNotFoundError(f"the model {model} is neither a file nor one of {SHIPPED}")
    file_header, weights = _read(path)
    try:
        if file_header is None:
            name, settings, weights = from_published(weights)
            file_header = _header(name, settings)
        return _build(file_header, weights)
    except (KeyError, TypeError, ValueError, RuntimeError, AttributeError, IndexError) as error:
        raise ValueError(f"{path} is not a usable checkpoint: {error}") from error


def _read(path: Path) -> tuple[Mapping[str, Any] | None, Weights]:
    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise ValueError(f"{path} is a Git LFS pointer, not the weights: run `git lfs pull`")
    try:
        if path.suffix == ".safetensors":
            with safetensors.safe_open(path, "pt") as tensors:
                text = (tensors.metadata() or {}).get(HEADER_KEY, "null")
            return json.loads(text), safetensors.torch.load_file(path)
        content = torch.load(path, map_location="cpu", weights_only=True)
        weights = content.get("state_dict", content)
        return content.get(HEADER_KEY), {k.removeprefix("backbone."): v for k, v in weights.items()}
    # Damaged bytes surface as almost any exception, depending on where the unpickler stops.
    except Exception as error:
        raise ValueError(
            f"{path} cannot be read: the checkpoint is truncated or corrupt, or it holds Python "
            "objects, which are never loaded because they can run code"
        ) from error


def _build(file_header: Mapping[str, Any], weights: Weights) -> BuiltIn:
    if file_header["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"it has format {file_header['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade lightning_ttt"
        )
    # The random initial weights are overwritten, so they must not use up the caller's generator.
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        backbone = _BUILDERS[file_header["backbone"]](**file_header["settings"])
        backbone.load_state_dict(weights)
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise ValueError("some of its weights are NaN or infinite")
    return backbone.eval()
