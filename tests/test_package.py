import subprocess
import sys

import pytest

import worstoff as wo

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


@pytest.mark.parametrize(
    "module", [wo, wo.bounds, wo.dask, wo.torch], ids=lambda each: each.__name__
)
def test_every_public_name_has_a_docstring(module):
    assert not [name for name in module.__all__ if not getattr(module, name).__doc__]


def test_a_star_import_leaves_the_names_dask_and_torch_alone():
    assert not {"dask", "torch"} & {*wo.__all__, *dir(wo)}
