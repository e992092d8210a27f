"""Figures as files for print, and as a smaller copy for a page."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from PIL import Image

from brainage_bidsapp.core.atomic import atomic_path
from brainage_bidsapp.reports.page import data_uri

_PRINT_DPI, _PAGE_DPI = 300, 115
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a label is a $
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals ask for embedded TrueType
}


@contextmanager
def figure_style() -> Iterator[None]:
    """Both draw and save within it."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables have the label in full
        yield


def save_figure(figure: Figure, stem: Path) -> None:
    """As PNG and PDF."""
    with atomic_path(Path(f"{stem}.png")) as draft:
        figure.savefig(draft, dpi=_PRINT_DPI, pil_kwargs={"compress_level": 3})
    figure.set_layout_engine("none")  # it is laid out by now, and that is the slow part
    with atomic_path(Path(f"{stem}.pdf")) as draft:
        figure.savefig(draft, metadata={"CreationDate": None})


def embedded(stem: Path) -> dict[str, object]:
    """The ``uri`` and ``width`` of a saved figure's image in a page."""
    with Image.open(f"{stem}.png") as image:
        image.convert("RGB").reduce(2).save(small := io.BytesIO(), "png")
        width = image.width * _PAGE_DPI // _PRINT_DPI
    return {"uri": data_uri(small.getvalue(), "png"), "width": width}
