"""The page in headless Chromium, where that is installed."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from scipy.special import expit

import worstoff as wo

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")

FLAGS = "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-sync"
FLAGS += " --disable-background-networking --disable-component-update"
MEASURE = """<script>document.title = [
  document.documentElement.scrollWidth - innerWidth,
  Math.max(...[...document.querySelectorAll(".scroll")].map(e => e.scrollWidth - e.clientWidth)),
  Math.min(...[...document.querySelectorAll("figure > svg")].map(e => e.clientHeight)),
]</script>"""


def browse(page, *options):
    command = ["chromium", *FLAGS.split(), f"--user-data-dir={page.parent / 'profile'}", *options]
    return subprocess.run(
        [*command, page.as_uri()], capture_output=True, check=True, timeout=120
    ).stdout


@pytest.mark.parametrize("n_groups", [2, 10_000])
def test_the_page_fits_a_sheet_of_paper(n_groups, rng, tmp_path):
    odds, groups = rng.normal(size=60_000), rng.integers(n_groups, size=60_000)
    X = rng.normal(size=(60_000, 2))
    y = odds + groups % 2 + (X[:, 0] > 1) > rng.logistic(size=60_000)
    names = np.char.add("a rather long name for group ", groups.astype(str))
    page = tmp_path / "audit.html"
    html = wo.audit(
        y, expit(odds), baseline_score=expit(odds / 2), sensitive_features=names, X=X
    ).to_html(page)

    browse(page, f"--print-to-pdf={tmp_path / 'audit.pdf'}")
    assert 3 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "audit.pdf").read_bytes())) <= 18
    # The page forbids scripts, so a copy is measured.
    page.write_text(re.sub("<meta http-equiv.*>", "", html) + MEASURE, "utf-8")
    title = re.search(
        rb"<title>(.*?)</title>", browse(page, "--window-size=800,1000", "--dump-dom")
    )
    page_overflow, table_overflow, lowest_plot = map(float, title[1].split(b","))
    assert page_overflow <= 0
    assert table_overflow <= 0
    assert lowest_plot > 80
