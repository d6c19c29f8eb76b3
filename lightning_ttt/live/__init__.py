"""Concealment of a live call, with tuning beside it."""

from lightning_ttt.live.concealer import Concealer

__all__ = ["Concealer"]
