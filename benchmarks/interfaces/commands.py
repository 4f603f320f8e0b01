"""The command line: its start, and each command as a whole process."""

import json
from pathlib import Path

import polars as pl

from benchmarks.figures import Figure, at_most
from benchmarks.interfaces.inputs import Case, draw

SCRIPT = Path(__file__).with_name("script.py")


def start(bench):
    """`worstoff --help`, over an interpreter that only imports typer."""
    lines = ("-m", "worstoff", "--help"), ("-c", "import typer")
    turns = [[bench.python(*line).seconds for line in lines] for _ in range(7)]
    ours, bare = map(min, zip(*turns, strict=True))
    yield {
        "Ours, ms": Figure(1e3 * ours, ".0f"),
        "typer, ms": Figure(1e3 * bare, ".0f"),
        "Ratio": Figure(ours / bare, ".1f", at_most(5)),
    }


def costs(bench, path, target, group):
    """Each command's, in turn. The fit grows at most 100 trees."""
    model, about = bench.scratch / "our.model", ("--target", target, "--groups", group)
    lines = {
        "fit": (path, *about, "--rounds", 100, "--quiet", "--out", model),
        "predict": (model, path, "--out", bench.scratch / "our.csv"),
        "audit": (path, *about, "--model", model, "--allow-training-rows"),
    }
    return {name: bench.python("-m", "worstoff", name, *line) for name, line in lines.items()}


def commands(bench):
    """Each command's time and peak memory, over those of a script with Polars and LightGBM."""
    files = [
        ("csv", 1_000),
        ("csv", 2_000, 500),
        ("csv", 3_000_000, 20, 2, True),
        ("parquet", 3_000_000, 20, 10_000, True),
    ]
    for suffix, *shape in bench.size(files, quick=[("csv", 20_000, 20, 1_000, True)]):
        case, path = Case("Polars", *shape), bench.scratch / f"table.{suffix}"
        rows = draw(case)
        table = rows.X.with_columns(y=rows.y, group=rows.groups)
        getattr(table, f"write_{suffix}")(path)
        for command, cost in costs(bench, path, "y", "group").items():
            peer = bench.python(SCRIPT, command, path, bench.scratch / "their.model")
            yield case.labels | {
                "From": f"`.{suffix}`",
                "Command": f"`{command}`",
                "Seconds": Figure(cost.seconds, ".1f"),
                "Time: ratio": Figure(cost.seconds / peer.seconds),
                "Peak, MB": Figure(cost.megabytes, ",.0f"),
                "Memory: ratio": Figure(cost.megabytes / peer.megabytes, target=at_most(1.5)),
            }


def ten_times(bench):
    """Each command on the flights table as CSV, by route, and on ten copies of it."""
    entry = json.loads((bench.data / "catalog.json").read_text())["flights"]
    columns = list(dict.fromkeys([*entry["feature_columns"], "route", entry["target"]]))
    n_rows, path = bench.size(None, quick=3_000), bench.scratch / "flights.csv"
    flights = pl.read_parquet(bench.data / entry["file"], columns=columns, n_rows=n_rows)
    found = {}
    for copies in 1, 10:
        pl.concat([flights] * copies).write_csv(path)
        found[f"{copies * len(flights):,} rows"] = costs(bench, path, entry["target"], "route")
    small, large = found.values()
    for name in small:
        yield {
            "Command": f"`{name}`",
            **{
                size: f"{each[name].seconds:.1f} s, {each[name].megabytes:,.0f} MB"
                for size, each in found.items()
            },
            "Ratio of time": Figure(large[name].seconds / small[name].seconds, ".1f"),
            "Of memory": Figure(large[name].megabytes / small[name].megabytes, ".1f"),
        }


PARTS = [start, commands, ten_times]
