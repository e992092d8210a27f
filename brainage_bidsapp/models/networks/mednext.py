"""BrainAgeNeXt's MedNeXt encoder (La Rosa et al. 2025), under the names of its weights."""

from pathlib import Path
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from brainage_bidsapp.imaging import kernels

_UNUSED = ("mednextv1.dummy_tensor", "mednextv1.out_0.")


class Block(nn.Module):
    """A down block halves the grid and doubles the channels."""

    def __init__(self, channels: int, expansion: int, *, down: bool = False) -> None:
        super().__init__()
        self.stride = 2 if down else 1
        outputs = self.stride * channels
        self.conv1 = nn.Conv3d(channels, channels, 3, self.stride, padding=1, groups=channels)
        self.norm = nn.GroupNorm(channels, channels)
        self.conv2 = nn.Conv3d(channels, expansion * channels, 1)
        self.conv3 = nn.Conv3d(expansion * channels, outputs, 1)
        self.res_conv = nn.Conv3d(channels, outputs, 1, stride=2) if down else None

    def forward(self, volume: Tensor) -> Tensor:
        change = self.conv3(functional.gelu(self.conv2(self.norm(self.conv1(volume)))))
        return change + (self.res_conv(volume) if self.res_conv else volume)

    def infer(self, volume: Tensor) -> Tensor:
        """Overwrites ``volume``. Running ``conv1`` twice is cheaper than storing its output."""
        result = volume
        if self.res_conv:
            grid = [-(-side // 2) for side in volume.shape[2:]]
            result = kernels.empty_volume(volume, self.conv3.out_channels, grid)
        # One weight and bias do the work of both norm and conv2.
        mean, inverse_sd = self.moments(volume, result)
        scale, weight = self.norm.weight * inverse_sd, self.conv2.weight.flatten(1).double()
        bias = weight @ (self.norm.bias - mean * scale) + cast(Tensor, self.conv2.bias)
        weight = weight * scale

        def compute(start: int, stop: int) -> Tensor:
            filtered = self.filtered(volume, start, stop)
            expanded = kernels.pointwise(filtered, weight, bias, gelu=True)
            change = kernels.pointwise(expanded, self.conv3.weight, self.conv3.bias)
            if not self.res_conv:
                return change.add_(volume[:, :, start:stop])
            return change.add_(
                _apply(self.res_conv, volume[:, :, 2 * start : 2 * stop : 2, ::2, ::2])
            )

        return kernels.fill(result, compute)

    def window(self, volume: Tensor, start: int, stop: int) -> Tensor:
        """The planes of the input that these planes of the output depend on."""
        return kernels.planes(volume, self.stride * start, self.stride * (stop - 1) + 1)

    def filtered(self, volume: Tensor, start: int, stop: int) -> Tensor:
        """A slab of ``conv1``'s output."""
        slab = self.window(volume, start, stop)
        return kernels.convolve(slab, self.conv1.weight, self.conv1.bias, stride=self.stride)

    def moments(self, volume: Tensor, like_output: Tensor) -> tuple[Tensor, Tensor]:
        """What ``norm`` subtracts from each channel, and what it then multiplies by."""
        moments = []
        for start, stop in kernels.slabs(like_output):
            slab = self.filtered(volume, start, stop)
            voxels = slab.movedim(1, -1).flatten(0, -2).float()
            centre = voxels.mean(0)  # squares about each slab's own mean lose no digits
            spread = voxels.sub_(centre).square_().mean(0)
            moments.append(torch.stack([centre, spread, torch.full_like(centre, slab.shape[2])]))
        centres, spreads, thicknesses = torch.stack(moments, dim=1).double()
        shares = thicknesses / thicknesses.sum(0)
        mean = (shares * centres).sum(0)
        variance = (shares * (spreads + (centres - mean) ** 2)).sum(0)
        return mean, torch.rsqrt(variance + self.norm.eps)


def _apply(conv: nn.Conv3d, slab: Tensor) -> Tensor:
    return kernels.pointwise(slab, conv.weight, conv.bias)


class MedNeXt(kernels.Network):
    """From a standardised brain to one member's age in years."""

    def __init__(self) -> None:
        super().__init__()
        self.mednextv1 = nn.Sequential()
        add = self.mednextv1.add_module
        add("stem", nn.Conv3d(1, 32, 1))
        for level, expansion in enumerate((2, 3, 4, 4, 4)):
            channels = 32 * 2**level
            if level:
                add(f"down_{level - 1}", Block(channels // 2, expansion, down=True))
            blocks = nn.Sequential(Block(channels, expansion), Block(channels, expansion))
            add(f"enc_block_{level}" if level < 4 else "bottleneck", blocks)
        self.regression_fc = nn.Sequential(
            nn.Linear(512, 64), nn.ReLU(), nn.Dropout(), nn.Linear(64, 1)
        )

    def forward(self, volume: Tensor) -> Tensor:
        return self.regression_fc(self.mednextv1(volume).mean((2, 3, 4)))

    def infer(self, inputs: Tensor) -> Tensor:
        volume = self.embed(inputs)
        for block in self.blocks:
            volume = block.infer(volume)
        return self.regression_fc(volume.float().mean((2, 3, 4)))

    @property
    def stem(self) -> nn.Conv3d:
        return cast(nn.Conv3d, self.mednextv1.stem)

    @property
    def blocks(self) -> list[Block]:
        return [module for module in self.modules() if isinstance(module, Block)]

    def embed(self, inputs: Tensor) -> Tensor:
        """The stem's output."""
        volume = kernels.empty_volume(inputs, self.stem.out_channels, inputs.shape[2:])
        return kernels.fill(volume, lambda start, stop: _apply(self.stem, inputs[:, :, start:stop]))


def load(path: Path) -> MedNeXt:
    stored = kernels.read_checkpoint(path)
    weights = stored.items() if isinstance(stored, dict) else ()
    used = {name: values for name, values in weights if not name.startswith(_UNUSED)}
    return kernels.with_weights(MedNeXt, used, path)
