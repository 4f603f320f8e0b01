import json
import shlex
from types import SimpleNamespace

import pytest

from worstoff.cli import main


@pytest.fixture
def run(capfd, tmp_path, monkeypatch, loans, new_loans):
    """Run a command line in a folder that holds loans.csv, loans.parquet and new.parquet."""
    monkeypatch.chdir(tmp_path)
    loans.write_csv("loans.csv")
    loans.write_parquet("loans.parquet")
    new_loans.write_parquet("new.parquet")

    def run(line, fails=False):
        code = main(shlex.split(line))
        out, err = capfd.readouterr()
        assert bool(code) == fails, err
        if fails:
            assert not out
            assert err.startswith("error: ")
            assert err.count("\n") == 1
        return SimpleNamespace(
            out=out, err=err, json=json.loads(out) if out and "--json" in line else None
        )

    return run
