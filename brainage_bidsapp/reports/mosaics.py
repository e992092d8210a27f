"""A row of slices through a volume, with outlines over it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from brainage_bidsapp.core.atomic import atomic_path
from brainage_bidsapp.imaging.volume import Volume, bounding_box

BLUE, ORANGE = "#56b4e9", "#e69f00"
# Transparent at zero, blue below it and red above.
HEAT = LinearSegmentedColormap.from_list(
    "heat",
    [
        *((0, "#9ff0ff"), (0.22, "#0060ffd0"), (0.5, "#0060ff00")),
        *((0.5, "#ff200000"), (0.78, "#ff2000d0"), (1, "#ffe040")),
    ],
)
# The axis that is cut, and how far along the brain. Volumes are in RAS order.
_CUTS = ((2, 0.25), (2, 0.55), (2, 0.78), (1, 0.3), (1, 0.58), (0, 0.46))
_MARGIN_MM = 14


def heat_limit(values: np.ndarray) -> float:
    """Where the colours saturate. The very peak is a few voxels, and would leave the rest blank."""
    return float(np.percentile(np.abs(values[values != 0]), 99.5)) if values.any() else 1.0


def overlay(panel: Axes, cut: np.ndarray, limit: float) -> None:
    """A slice of a signed map, with its first axis across."""
    panel.imshow(
        cut.T, cmap=HEAT, origin="lower", vmin=-limit, vmax=limit, aspect=panel.get_aspect()
    )


def draw(
    path: Path,
    image: Volume,
    *,
    outlines: Sequence[Volume] = (),
    colour: str = BLUE,
    heat: Volume | None = None,
) -> None:
    """Outlines and heat share the image's grid, and the first outline frames the view."""
    box = bounding_box(outlines[0] if outlines else image, _MARGIN_MM)
    image, voxel_mm = image.crop(box), image.grid.voxel_mm
    extent_mm = voxel_mm * image.data.shape
    widths_mm = [np.delete(extent_mm, axis)[0] for axis, _ in _CUTS]
    figure = Figure(figsize=(14, 14 * extent_mm[1:].max() / sum(widths_mm)), facecolor="black")
    panels = figure.subplots(
        1,
        len(_CUTS),
        width_ratios=widths_mm,
        gridspec_kw={"left": 0, "right": 1, "top": 1, "bottom": 0, "wspace": 0},
    )
    brightest = np.percentile(image.data[::2, ::2, ::2], 99.5)
    limit = heat_limit(heat.data) if heat else 0
    for panel, (axis, share) in zip(panels, _CUTS, strict=True):
        index = int(share * image.data.shape[axis])
        across_mm, up_mm = np.delete(voxel_mm, axis)
        panel.imshow(
            image.data.take(index, axis).T,
            cmap="gray",
            origin="lower",
            vmin=0,
            vmax=brightest * (1.5 if heat else 1),  # darker, so that the colours stand out
            aspect=up_mm / across_mm,
            interpolation="bilinear",
        )
        if heat:
            overlay(panel, heat.data[box].take(index, axis), limit)
        for outline in outlines:
            cut = outline.data[box].take(index, axis).T.astype(float)
            if cut.min() < 0.5 < cut.max():
                panel.contour(cut, levels=[0.5], colors=colour, linewidths=0.8)
        panel.text(0.03, 0.5, "P" if axis == 0 else "L", color="white", transform=panel.transAxes)
        panel.set_axis_off()
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=100, pil_kwargs={"quality": 85})
