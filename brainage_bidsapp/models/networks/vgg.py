"""DeepBrainNet's VGG16 (Bashyam et al. 2020)."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from brainage_bidsapp.imaging import kernels
from brainage_bidsapp.models.networks.hdf5 import layer_endings, read_weights

_BLOCKS = (
    (3, 64, 64),
    (64, 128, 128),
    (128, 256, 256, 256),
    (256, 512, 512, 512),
    (512, 512, 512, 512),
)


class Vgg(kernels.Network):
    """From grey slices of shape (n, 1, rows, columns) to an age for each."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks: Any = nn.Sequential()
        for channels in _BLOCKS:
            convs = (nn.Conv2d(*pair, 3, padding=1) for pair in pairwise(channels))
            self.blocks.append(nn.Sequential(*convs))
        self.head = nn.Sequential(nn.Linear(512, 1024), nn.ReLU(), nn.Linear(1024, 1))

    def forward(self, slices: Tensor) -> Tensor:
        slices = slices.expand(-1, 3, -1, -1)
        for block in self.blocks:
            for conv in block:
                slices = conv(slices).relu()
            slices = functional.max_pool2d(slices, 2)
        return self.head(slices.mean((2, 3)))

    def infer(self, slices: Tensor) -> Tensor:
        return torch.cat([self._infer_few(few) for few in slices.split(8)])

    def _infer_few(self, slices: Tensor) -> Tensor:
        """The smaller a block's grid, the more slices it takes at a time."""
        slices = slices.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)
        for depth, block in enumerate(self.blocks):
            slices = torch.cat([_pooled_block(block, some) for some in slices.split(2**depth)])
        return self.head(slices.float().mean((2, 3)))


def _pooled_block(block: Any, slices: Tensor) -> Tensor:
    for conv in block:
        weight, bias = conv.weight.to(slices.dtype), conv.bias.to(slices.dtype)
        slices = functional.conv2d(slices, weight, bias, padding=1).relu_()
    return kernels.pool(slices)


def load(path: Path) -> Vgg:
    endings = layer_endings("head.0", "dense_3_1") | layer_endings("head.2", "dense_4_1")
    for block, channels in enumerate(_BLOCKS):
        for conv in range(len(channels) - 1):
            theirs = f"block{block + 1}_conv{conv + 1}_1"
            endings |= layer_endings(f"blocks.{block}.{conv}", theirs)
    # The optimiser's moments lie beside this group, with the same shapes.
    return kernels.with_weights(Vgg, read_weights(path, endings, "model_weights"), path)
