"""Sphinx's settings for `make docs`, which builds the API reference from the docstrings."""

import re

from sphinx.errors import ExtensionError

import worstoff as wo

project = "worstoff"
extensions = ["sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
templates_path = exclude_patterns = ["templates"]
html_theme = "furo"
html_title = "worstoff's API"
html_show_copyright = html_copy_source = False

default_role = "literal"  # The docstrings quote code as Markdown does.
autodoc_typehints = "none"
autodoc_member_order = "bysource"
# The public names load lazily from other modules, and only __all__ lists them.
autosummary_ignore_module_all, autosummary_imported_members = False, True
# Some file systems ignore case.
autosummary_filename_map = {f"worstoff.{name}": f"{name}-class" for name in ("Audit", "Tradeoff")}
numpydoc_show_class_members = False
smartquotes = False
suppress_warnings = ["ref.ref"]  # Inherited docstrings link into scikit-learn's manual.
toc_object_entries_show_parents = "hide"


def keep_bars(app, what, name, member, options, lines):
    """In a docstring |x| is a size, which reStructuredText would read as a substitution."""
    lines[:] = [re.sub(r"(`.*?`)|\|(?=\w)", lambda code: code[1] or r"\|", each) for each in lines]


def require_every_name(app, environment):
    """Sphinx leaves out what it cannot find, and says nothing."""
    modules = wo, wo.bounds, wo.dask, wo.torch
    public = {f"{module.__name__}.{name}" for module in modules for name in module.__all__}
    if missing := public - environment.domains.python_domain.objects.keys():
        raise ExtensionError(f"The reference lacks {sorted(missing)}.")


def setup(app):
    app.connect("autodoc-process-docstring", keep_bars)
    app.connect("env-check-consistency", require_every_name)
