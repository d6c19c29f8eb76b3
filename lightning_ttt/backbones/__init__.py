"""Concealers: a network together with the signal processing that turns it into one."""

from lightning_ttt.backbones.base import Backbone, Layout, Stream, TuningHints

__all__ = ["Backbone", "Layout", "Stream", "TuningHints"]
