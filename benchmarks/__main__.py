"""Run the benchmarks, and print each figure beside its peer and its target."""

import argparse
import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

from benchmarks import MODULES
from benchmarks.harness import Bench, NotRun
from benchmarks.results import Result, machine, summary, with_section
from worstoff.errors import WorstoffWarning


def command_line():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"{', '.join(MODULES)}; or MODULE.PART")
    add("--quick", action="store_true", help="small inputs and few splits")
    add("--data", type=Path, metavar="FOLDER", help="the public tables, with their catalog.json")
    add("--peers", metavar="PYTHON", help="of an environment with benchmarks/requirements.txt")
    add("--cpu-time", action="store_true", help="count CPU time, as on a busy machine")
    add("--json", type=Path, metavar="FILE", help="write every figure")
    add("--markdown", type=Path, metavar="FILE", help="write the tables, in place of earlier ones")
    return parser


def parts_named(names):
    """Each part's full name and function."""
    for name in names:
        module, _, wanted = name.partition(".")
        if module not in MODULES:
            raise LookupError(f"{module!r} is not one of {', '.join(MODULES)}")
        listed = importlib.import_module(f"benchmarks.{module}").PARTS
        parts = {part.__name__: part for part in listed}
        if wanted and wanted not in parts:
            raise LookupError(f"{wanted!r} is not one of {', '.join(parts)}")
        yield from ((f"{module}.{each}", parts[each]) for each in ([wanted] if wanted else parts))


def add_peers(python):
    """Last on the path, so that they run on the very NumPy, LightGBM and torch that we do."""
    question = "import sysconfig; print(sysconfig.get_path('purelib'))"
    sys.path.append(subprocess.check_output([python, "-c", question], text=True).strip())


def measure(name, part, options):
    """Rows are printed as they come. A part that fails does not stop the others."""
    result, start = Result(name, part.__doc__.splitlines()[0]), time.perf_counter()
    print(f"\n## {name}\n\n{result.title}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        data = options.data and options.data.resolve()
        bench = Bench(Path(scratch), data, options.quick, options.cpu_time)
        try:
            for index, row in enumerate(part(bench)):
                result.rows.append(row)
                print(result.lines(index), flush=True)
        except NotRun as reason:
            result.stop = f"{'The rest was not' if result.rows else 'Not'} run: {reason}."
        except Exception as error:
            traceback.print_exc()
            result.stop, result.has_failed = f"Failed with {type(error).__name__}.", True
    result.seconds = time.perf_counter() - start
    result.is_reduced = bench.is_reduced and bool(result.rows)
    for note in result.notes:
        print(f"\n{note}", flush=True)
    return result


def record(results, described, options):
    """A part that did not reach its end leaves the page's earlier tables as they are."""
    if options.json:
        content = {"machine": described, "parts": [each.to_dict() for each in results]}
        options.json.write_text(json.dumps(content, indent=1, default=float), "utf-8")
    if options.markdown and not results[-1].stop:
        page = options.markdown.read_text("utf-8") if options.markdown.exists() else ""
        page = with_section(page, "machine", described)
        page = with_section(page, results[-1].name, results[-1].markdown())
        options.markdown.write_text(page, "utf-8")


def main():
    parser = command_line()
    options = parser.parse_intermixed_args()
    # Libraries read these as they load, which none has yet.
    for library in "OMP_NUM", "OPENBLAS_NUM", "POLARS_MAX":
        os.environ[f"{library}_THREADS"] = "1"
    try:
        if options.peers:
            add_peers(options.peers)
        parts = dict(parts_named(options.names or MODULES))
    except (LookupError, OSError) as error:
        parser.error(str(error))
    warnings.simplefilter("ignore", WorstoffWarning)
    warnings.filterwarnings("ignore", "Solution may be inaccurate")
    described, results = machine(options.cpu_time), []
    print(described)
    for name, part in parts.items():
        results.append(measure(name, part, options))
        record(results, described, options)
    print(f"\n## Targets\n\n{summary(results)}")
    return int(any(each.has_failed for each in results))


if __name__ == "__main__":
    sys.exit(main())
