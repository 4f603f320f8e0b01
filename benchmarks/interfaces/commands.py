"""The command line: its start, and each command as a whole process."""

from pathlib import Path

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


def commands(bench):
    """Each command's time and peak memory, over those of a script with Polars and LightGBM."""
    files = [
        ("csv", 1_000),
        ("csv", 2_000, 500),
        ("csv", 300_000, 20, 2, True),
        ("csv", 3_000_000, 20, 2, True),
        ("parquet", 300_000, 20, 10_000, True),
        ("parquet", 3_000_000, 20, 10_000, True),
    ]
    ours, theirs = bench.scratch / "our.model", bench.scratch / "their.model"
    about = "--target", "y", "--groups", "group"
    options = {
        "fit": (*about, "--quiet", "--out", ours),
        "predict": ("--out", bench.scratch / "our.csv"),
        "audit": (*about, "--model", ours),
    }
    for suffix, *shape in bench.size(files, quick=[("csv", 20_000, 20, 1_000, True)]):
        case, path = Case("Polars", *shape), bench.scratch / f"table.{suffix}"
        rows = draw(case)
        table = rows.X.with_columns(y=rows.y, group=rows.groups)
        getattr(table, f"write_{suffix}")(path)
        for command, more in options.items():
            model = [ours] if command == "predict" else []
            cost = bench.python("-m", "worstoff", command, *model, path, *more)
            peer = bench.python(SCRIPT, command, path, theirs)
            yield case.labels | {
                "From": f"`.{suffix}`",
                "Command": f"`{command}`",
                "Seconds": Figure(cost.seconds, ".1f"),
                "Time: ratio": Figure(cost.seconds / peer.seconds),
                "Peak, MB": Figure(cost.megabytes, ",.0f"),
                "Memory: ratio": Figure(cost.megabytes / peer.megabytes, target=at_most(1.5)),
            }


PARTS = [start, commands]
