"""BlendNet: many cheap guesses at a gap, and a small network that blends them band by band."""

from lightning_ttt.backbones.blendnet.both import BlendNetBackbone, BlendNetSettings

__all__ = ["BlendNetBackbone", "BlendNetSettings"]
