"""A `Page` as one file that needs no network and no script."""

import math
from typing import Any

import jinja2

from worstoff.errors import printable
from worstoff.report import plots
from worstoff.report.page import Page

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("worstoff.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"printable": printable, "svgs": plots.as_svgs}
_TEMPLATES.filters["kind"] = lambda block: type(block).__name__
_TEMPLATES.tests["nan"] = math.isnan


def render_page(page: Page, template: str = "page.html", **context: Any) -> str:
    """A `template` that extends page.html may write the block "methods", from the `context`."""
    return _TEMPLATES.get_template(template).render(page=page, **context)
