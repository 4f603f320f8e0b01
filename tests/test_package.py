import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import worstoff as wo

ROOT = Path(__file__).parents[1]
HEAVY = {"torch", "dask", "lightgbm", "matplotlib", "polars"}


def modules_loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    output = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(output.stdout.split())


def test_the_public_names_load_no_heavy_library():
    assert not modules_loaded_by("from worstoff import *") & HEAVY


def test_help_loads_no_numerical_library():
    loaded = modules_loaded_by("from worstoff.cli import main; main(['fit', '--help'])")
    assert not loaded & (HEAVY | {"numpy", "sklearn"})


@pytest.mark.parametrize("name", wo.__all__)
def test_every_public_name_has_a_docstring(name):
    assert getattr(wo, name).__doc__


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
        if "```python" in page.read_text("utf-8")
    ],
    ids=lambda page: page.name,
)
def test_the_examples_in_the_manual_run(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(example, names)
    assert names["wo"] is wo


def test_a_star_import_leaves_the_name_torch_alone():
    assert "torch" not in {*wo.__all__, *dir(wo)}
    assert all(getattr(wo.torch, name).__doc__ for name in wo.torch.__all__)


def test_the_coloured_digits_example_gets_past_the_colour(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    audits = runpy.run_path(ROOT / "examples" / "coloured_digits.py")["compare"](epochs=8)
    plain, robust = (audits[name].worst_group("cell_error") for name in ("Plain", "Group DRO"))
    assert robust.estimate < 0.6 * plain.estimate


def test_the_adversarial_example_withstands_its_attack(monkeypatch, tmp_path, capsys):
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr(sys, "argv", ["example"])
    monkeypatch.chdir(tmp_path)
    found = runpy.run_path(ROOT / "examples" / "adversarial_digits.py", run_name="__main__")
    plain, robust = (found[name].overall[2].estimate for name in ("plain", "robust"))
    assert robust > plain + 0.05
    assert (tmp_path / "attack.png").exists()
