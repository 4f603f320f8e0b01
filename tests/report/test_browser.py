"""The page in headless Chromium, where that is installed."""

import re
import shutil
import subprocess
from html import escape

import numpy as np
import pytest
from scipy.special import expit

import worstoff as wo

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")

FLAGS = "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-sync"
FLAGS += " --disable-background-networking --disable-component-update"
MEASURE = """<script>
const plots = [...document.querySelectorAll(".plot > svg")].filter(e => e.clientWidth);
parent.document.title = [
  document.documentElement.scrollWidth - innerWidth,
  Math.max(...[...document.querySelectorAll(".scroll")].map(e => e.scrollWidth - e.clientWidth)),
  Math.min(...plots.map(e => e.clientHeight)),
  Math.min(...plots.map(e => e.clientWidth / e.width.baseVal.value)),
]</script>"""


def browse(page, *options):
    command = ["chromium", *FLAGS.split(), f"--user-data-dir={page.parent / 'profile'}", *options]
    return subprocess.run(
        [*command, page.as_uri()], capture_output=True, check=True, timeout=120
    ).stdout


def measured(page, width):
    """In a frame, since a window cannot be as narrow as a phone."""
    # The page forbids scripts, so a copy is measured.
    copy = re.sub("<meta http-equiv.*>", "", page.read_text("utf-8")) + MEASURE
    frame = page.with_name("frame.html")
    frame.write_text(f'<title></title><iframe width={width} srcdoc="{escape(copy)}">', "utf-8")
    title = re.search(rb"<title>(.*?)</title>", browse(frame, "--dump-dom"))
    return map(float, title[1].split(b","))


@pytest.mark.parametrize(("n_groups", "favorable_label"), [(2, True), (10_000, None)])
def test_the_page_fits_a_sheet_of_paper_and_a_phone(n_groups, favorable_label, rng, tmp_path):
    odds, groups = rng.normal(size=60_000), rng.integers(n_groups, size=60_000)
    X = rng.normal(size=(60_000, 2))
    y = odds + groups % 2 + (X[:, 0] > 1) > rng.logistic(size=60_000)
    names = np.char.add("a rather long name for group ", groups.astype(str))
    page, given = tmp_path / "audit.html", {"X": X, "favorable_label": favorable_label}
    wo.audit(
        y, expit(odds), baseline_score=expit(odds / 2), sensitive_features=names, **given
    ).to_html(page)

    browse(page, f"--print-to-pdf={tmp_path / 'audit.pdf'}")
    printed = (tmp_path / "audit.pdf").read_bytes()
    assert 3 <= len(re.findall(rb"/Type /Page\b", printed)) <= 18
    assert re.search(rb"/MediaBox \[0 0 59[45]\.\d+ 84[12]\.\d+\]", printed)
    for width in 800, 375:
        page_overflow, table_overflow, lowest_plot, least_scale = measured(page, width)
        assert page_overflow <= 0
        assert table_overflow <= 0 or width < 600  # A phone scrolls a wide table by itself.
        assert lowest_plot > 80
        assert least_scale > 0.75
