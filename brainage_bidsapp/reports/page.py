"""Self-contained HTML pages."""

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from brainage_bidsapp import __version__
from brainage_bidsapp.core.atomic import write_text

if TYPE_CHECKING:  # a page without plots should not pay for importing matplotlib
    from matplotlib.figure import Figure

_MEDIA_TYPES = {"png": "image/png", "jpeg": "image/jpeg", "svg": "image/svg+xml"}


def data_uri(content: bytes, image_format: str) -> str:
    return f"data:{_MEDIA_TYPES[image_format]};base64,{base64.b64encode(content).decode()}"


def figure_uri(figure: "Figure", *, image_format: str = "png", dpi: int = 110) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=image_format, dpi=dpi)
    return data_uri(buffer.getvalue(), image_format)


def write_page(destination: Path, template: str, **context: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("brainage_bidsapp.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    write_text(
        destination, environment.get_template(template).render(version=__version__, **context)
    )
