"""Self-contained HTML pages."""

import base64
import functools
import re
from collections.abc import Iterable
from pathlib import Path

import jinja2
from markupsafe import escape

from brainage_bidsapp import __version__
from brainage_bidsapp.core.atomic import write_text

_MEDIA_TYPES = {"png": "image/png", "jpeg": "image/jpeg", "svg": "image/svg+xml"}


def data_uri(content: bytes, image_format: str) -> str:
    """Return an image as an address that a page can hold in itself."""
    return f"data:{_MEDIA_TYPES[image_format]};base64,{base64.b64encode(content).decode()}"


def write_page(
    destination: Path, template: str, *, private_paths: Iterable[Path] = (), **context: object
) -> None:
    """Fill a template and write it. Every value is escaped, so that users' text stays text.

    The folders above ``private_paths`` are left out, as they may name a user or a project.
    """
    page = _template(template).render(version=__version__, **context)
    folders = {str(path.parent) for path in private_paths if path.parent.name}
    for folder in sorted(folders, key=len, reverse=True):
        # The same letters inside a relative link or an embedded picture are no path.
        page = re.sub(rf"(?<![\w./+]){re.escape(escape(folder))}/", "", page)
    write_text(destination, page)


@functools.cache
def _template(name: str) -> jinja2.Template:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("brainage_bidsapp.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    ).get_template(name)
