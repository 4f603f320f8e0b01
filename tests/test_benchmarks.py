import json
import runpy
from argparse import Namespace

import pytest

from benchmarks.figures import Figure, at_most


@pytest.fixture
def run(tmp_path):
    """Measure and record one part, and give its page and its JSON."""
    command = Namespace(**runpy.run_module("benchmarks"))
    files = {"json": tmp_path / "figures.json", "markdown": tmp_path / "page.md"}
    files["markdown"].write_text("Before\n<!-- a.b -->\nold\n<!-- /a.b -->\nAfter\n", "utf-8")

    def run(part, quick=False):
        options = Namespace(data=None, quick=quick, cpu_time=False, **files)
        command.record([command.measure("a.b", part, options)], "A machine.", options)
        (figures,) = json.loads(files["json"].read_text("utf-8"))["parts"]
        return files["markdown"].read_text("utf-8"), figures

    return run


def ratios(bench):
    """Two ratios."""
    for value in 1.3, bench.size(1.4, quick=float("nan")):
        yield {"Set": "a | b", "Ratio": Figure(value, target=at_most(1.3))}


def test_a_part_replaces_its_own_tables_and_shows_a_miss(run):
    page, figures = run(ratios)
    assert page.startswith(
        "Before\n<!-- a.b -->\n\n| Set | Ratio | Target |\n|---|---|---|\n"
        "| a \\| b | 1.30 | ≤ 1.3 met |\n| a \\| b | **1.40** | ≤ 1.3 **missed** |\n\n"
        "<!-- /a.b -->\nAfter\n"
    )
    assert [row["Ratio"]["met"] for row in figures["rows"]] == [True, False]


def test_the_quick_mode_is_labelled_and_an_undefined_figure_meets_nothing(run):
    page, figures = run(ratios, quick=True)
    assert "too small to settle a target" in page
    assert figures["rows"][1]["Ratio"]["met"] is False


@pytest.mark.parametrize(
    ("need", "stop"),
    [
        (lambda bench: bench.data, "Not run: it needs --data."),
        (lambda bench: bench.peer("absent.part"), "Not run: it needs absent, from --peers."),
        (lambda bench: 1 / 0, "Failed with ZeroDivisionError."),
    ],
)
def test_a_part_that_stops_says_why_and_leaves_the_earlier_tables(run, need, stop):
    def part(bench):
        """It stops."""
        yield {"Found": need(bench)}

    page, figures = run(part)
    assert "\nold\n" in page
    assert (figures["stop"], figures["has_failed"]) == (stop, stop.startswith("Failed"))
