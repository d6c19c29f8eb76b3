"""Guesses at a gap that need no weights: linear prediction, and the recording's own material."""

from lightning_ttt.candidates.forward import Continuation
from lightning_ttt.candidates.guesses import Guesses
from lightning_ttt.candidates.scene import Scene
from lightning_ttt.candidates.two_sided import interpolations

__all__ = ["Continuation", "Guesses", "Scene", "interpolations"]
