"""Reading and writing files of weights."""

import json
import math
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch.overrides import TorchFunctionMode

from lightning_ttt.backbones.blendnet import BlendNetBackbone, BlendNetSettings
from lightning_ttt.backbones.frn import FRNBackbone, FRNSettings
from lightning_ttt.backbones.parcnet import PARCnetBackbone, PARCnetSettings
from lightning_ttt.checkpoints.published import Weights, from_published
from lightning_ttt.files import replacing

FORMAT_VERSION = 1
HEADER_KEY = "lightning_ttt"
SHIPPED = ("blendnet", "parcnet", "frn")

_LARGEST_BYTES, _LARGEST_SETTING = 2**31, 2**18
_LAYER_COUNTS = ("depth", "blocks", "predictor_layers")

BuiltIn = BlendNetBackbone | PARCnetBackbone | FRNBackbone

_BUILDERS: dict[str, Callable[..., BuiltIn]] = {
    "blendnet": lambda **settings: BlendNetBackbone(BlendNetSettings(**settings)),
    "parcnet": lambda **settings: PARCnetBackbone(PARCnetSettings(**settings)),
    "frn": lambda **settings: FRNBackbone(FRNSettings(**settings)),
}


def header(backbone: BuiltIn) -> dict[str, Any]:
    """What a file needs, beside the weights, to rebuild the backbone. Plain values only."""
    return _header(backbone.name, backbone.settings)


def _header(
    name: str, settings: BlendNetSettings | PARCnetSettings | FRNSettings
) -> dict[str, Any]:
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
    if path.stat().st_size > _LARGEST_BYTES:
        raise ValueError(f"{path} is larger than the limit for a model, {_LARGEST_BYTES >> 30} GB")
    file_header, weights = _read(path)
    try:
        if sum(tensor.numel() for tensor in weights.values()) > path.stat().st_size:
            raise ValueError("it claims more weights than it holds")
        if file_header is None:
            name, settings, weights = from_published(weights)
            file_header = _header(name, settings)
        return _build(file_header, weights)
    except (
        LookupError,
        TypeError,
        ValueError,
        RuntimeError,
        AttributeError,
        ArithmeticError,
    ) as error:
        raise ValueError(f"{path} is not a usable checkpoint: {error}") from error


def _read(path: Path) -> tuple[Mapping[str, Any] | None, Weights]:
    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise ValueError(f"{path} is a Git LFS pointer, not the weights: run `git lfs pull`")
    try:
        if path.suffix.lower() == ".safetensors":
            with safetensors.safe_open(path, "pt") as tensors:
                text = (tensors.metadata() or {}).get(HEADER_KEY, "null")
            return json.loads(text), safetensors.torch.load_file(path)
        # torch never compresses, so an archive that unpacks to more was not written by it.
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > path.stat().st_size:
                raise ValueError("it claims more bytes than it holds")
        content = torch.load(path, map_location="cpu", weights_only=True)
        weights = content.get("state_dict", content)
        return content.get(HEADER_KEY), {k.removeprefix("backbone."): v for k, v in weights.items()}
    # Damaged bytes surface as almost any exception, depending on where the unpickler stops.
    except Exception as error:
        raise ValueError(
            f"{path} cannot be read: the checkpoint is truncated or corrupt, or it holds Python "
            "objects, which are never loaded because they can run code"
        ) from error


class _Allowance(TorchFunctionMode):
    """Stops a constructor before it allocates far more than the file holds."""

    def __init__(self, values: int) -> None:
        super().__init__()
        self._left = values

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.empty, torch.zeros, torch.ones, torch.randn):
            self._left -= math.prod(args if isinstance(args[0], int) else args[0])
            if self._left < 0:
                raise ValueError("its settings describe a larger model than it holds")
        return func(*args, **(kwargs or {}))


def _build(file_header: Mapping[str, Any], weights: Weights) -> BuiltIn:
    if file_header["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"it has format {file_header['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade lightning_ttt"
        )
    builder, settings = _BUILDERS[file_header["backbone"]], file_header["settings"]
    for name, value in settings.items():
        most = len(weights) if name in _LAYER_COUNTS else _LARGEST_SETTING
        if not isinstance(value, str) and not 0 <= value <= most:
            raise ValueError(f"its setting {name} is {value}, outside 0 to {most}")
    allowance = _Allowance(2 * sum(tensor.numel() for tensor in weights.values()) + 2**20)
    # The random initial weights are overwritten, so they must not use up the caller's generator.
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        with allowance:
            backbone = builder(**settings)
        backbone.load_state_dict(weights)
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise ValueError("some of its weights are NaN or infinite")
    return backbone.eval()
