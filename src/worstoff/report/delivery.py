"""A finished page, for a file or for a notebook."""

import html

from worstoff.files import PathLike, replacing


def written(page: str, path: PathLike | None) -> str:
    """The page, which is also written to `path` if there is one."""
    if path is not None:
        with replacing(path) as temporary:
            temporary.write_text(page, encoding="utf-8")
    return page


def framed(page: str, title: str) -> str:
    """In a frame, so that the page's styles and a notebook's leave each other alone."""
    style = "width:100%;height:44rem;border:0"
    return f'<iframe sandbox srcdoc="{html.escape(page)}" title="{title}" style="{style}"></iframe>'
