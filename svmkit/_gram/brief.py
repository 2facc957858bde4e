"""Blocks that take less time to compute than to plan and to share among threads."""

import numpy as np

from svmkit._gram.base import Gram
from svmkit._gram.tiled import TiledGram
from svmkit._gram.tiles import Tiler
from svmkit._typing import Indices, Reals


def brief_block(gram: Gram, targets: Indices, sources: Indices) -> Reals:
    """Return a float64 `Gram.block`, from one compiled call if the kernel is compiled."""
    if not isinstance(gram, TiledGram):
        return gram.block(targets, sources, float32=False)
    width, depth = gram.tile_shape(float32=False)
    out = np.empty((len(sources), len(targets)))
    tiler = Tiler(gram.pairing, False, min(width, len(targets)), min(depth, len(sources)))
    tiler.fill(targets, sources, out, np.arange(len(sources)))
    return out
