"""BrainAgeNeXt's MedNeXt encoder (La Rosa et al. 2025), under the names of its weights."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from brainage_bidsapp.imaging import synthstrip_kernels as kernels

_UNUSED = ("mednextv1.dummy_tensor", "mednextv1.out_0.")
_CPU_RUN_VOXELS = 4096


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
        """Overwrites ``volume``. The expanded channels exist for one run of voxels at a time."""
        filtered, weight, bias = self._filter(volume)
        if self.res_conv:
            volume = _pointwise(self.res_conv, volume[:, :, ::2, ::2, ::2])
        run = _CPU_RUN_VOXELS if volume.is_cpu else 256 * _CPU_RUN_VOXELS
        runs = (kernels.as_rows(each).split(run) for each in (filtered, volume))
        for rows, result in zip(*runs, strict=True):
            expanded = kernels.linear(rows, weight, bias, gelu=True)
            result += kernels.linear(expanded, self.conv3.weight, self.conv3.bias)
        return volume

    def _filter(self, volume: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """``conv1``'s output, and ``conv2``'s weight and bias with its normalisation folded in."""
        grid = [-(-side // self.stride) for side in volume.shape[2:]]
        filtered = kernels.empty_volume(volume, volume.shape[1], grid)
        moments = []
        for start, stop in kernels.slabs(filtered):
            slab = kernels.planes(volume, self.stride * start, self.stride * (stop - 1) + 1)
            slab = kernels.convolve(slab, self.conv1.weight, self.conv1.bias, stride=self.stride)
            filtered[:, :, start:stop] = slab
            rows = kernels.as_rows(slab).float()
            centre = rows.mean(0)  # squares about each slab's own mean lose no digits
            spread = rows.sub_(centre).square_().mean(0)
            moments.append(torch.stack([centre, spread, torch.full_like(centre, stop - start)]))
        centres, spreads, thicknesses = torch.stack(moments, dim=1).double()
        shares = thicknesses / grid[0]
        mean = (shares * centres).sum(0)
        variance = (shares * (spreads + (centres - mean) ** 2)).sum(0)
        scale = self.norm.weight * torch.rsqrt(variance + self.norm.eps)
        weight = self.conv2.weight.flatten(1).double()
        bias = weight @ (self.norm.bias - mean * scale) + self.conv2.bias
        return filtered, (weight * scale).to(volume.dtype), bias.to(volume.dtype)


def _pointwise(conv: nn.Conv3d, volume: Tensor) -> Tensor:
    def compute(start: int, stop: int) -> Tensor:
        slab = volume[:, :, start:stop]
        rows = kernels.linear(kernels.as_rows(slab), conv.weight, conv.bias)
        return rows.view(1, *slab.shape[2:], -1).movedim(-1, 1)

    return kernels.fill(kernels.empty_volume(volume, conv.out_channels, volume.shape[2:]), compute)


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

    def infer(self, volume: Tensor) -> Tensor:
        volume = _pointwise(self.mednextv1[0], volume)
        for module in self.modules():
            if isinstance(module, Block):
                volume = module.infer(volume)
        return self.regression_fc(volume.float().mean((2, 3, 4)))


def load(path: Path) -> MedNeXt:
    stored = kernels.read_checkpoint(path)
    weights = stored.items() if isinstance(stored, dict) else ()
    used = {name: values for name, values in weights if not name.startswith(_UNUSED)}
    return kernels.with_weights(MedNeXt, used, path)
