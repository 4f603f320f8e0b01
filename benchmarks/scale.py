"""How each command's time and memory grow with the rows."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
from tables import print_table, run


def seconds_and_megabytes(line):
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "worstoff", *line.split()], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, line
    return time.perf_counter() - start, usage.ru_maxrss / 1e3


def ten_times_flights(options):
    """The flights table as CSV, once and repeated ten times. Each fit grows at most 100 trees."""
    entry = json.loads((options.data / "catalog.json").read_text())["flights"]
    columns = list(dict.fromkeys([*entry["feature_columns"], "route", entry["target"]]))
    flights = pl.read_parquet(options.data / entry["file"], columns=columns)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for copies in 1, 10:
            pl.concat([flights] * copies).write_csv(folder / f"{copies}.csv")
        about = f"--target {entry['target']} --groups route"
        lines = {
            "fit": f"fit DATA {about} --rounds 100 --quiet --out {folder}/m",
            "predict": f"predict {folder}/m DATA --out {folder}/p.csv",
            "audit": f"audit DATA {about} --model {folder}/m",
        }

        def row(command, line):
            small, large = (
                seconds_and_megabytes(line.replace("DATA", f"{folder}/{copies}.csv"))
                for copies in (1, 10)
            )
            cells = (f"{seconds:.1f} s, {size:,.0f} MB" for seconds, size in (small, large))
            return command, *cells, f"{large[0] / small[0]:.1f}, {large[1] / small[1]:.1f}"

        header = ["Command", *(f"{copies * len(flights):,} rows" for copies in (1, 10)), "Ratios"]
        print_table(header, (row(*each) for each in lines.items()))


if __name__ == "__main__":
    run(__doc__, [ten_times_flights])
