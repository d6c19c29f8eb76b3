"""Weights on disk: the project's own files, and the published checkpoints."""

from lightning_ttt.checkpoints.storage import (
    HEADER_KEY,
    BuiltIn,
    header,
    load_backbone,
    save_backbone,
)

__all__ = ["HEADER_KEY", "BuiltIn", "header", "load_backbone", "save_backbone"]
