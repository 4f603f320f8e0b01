"""What the parts yielded, as Markdown and as JSON."""

import os
import platform
import re
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from benchmarks.figures import Figure

LIBRARIES = ["worstoff", "numpy", "scikit-learn", "lightgbm", "pandas", "polars", "torch", "dask"]
LIBRARIES += ["cvxpy", "fairlearn", "dro", "mcgrad", "oxonfair", "error-parity", "skwdro", "sqwash"]
LIBRARIES += ["foolbox"]


@dataclass
class Result:
    """One part's. `stop` says why it did not reach its end."""

    name: str
    title: str
    rows: list = field(default_factory=list)
    seconds: float = 0.0
    is_reduced: bool = False
    stop: str | None = None
    has_failed: bool = False

    @property
    def verdicts(self):
        return [each.is_met for row in self.rows for each in _with_targets(row)]

    @property
    def notes(self):
        small = "Quick mode: too small to settle a target." if self.is_reduced else None
        return [each for each in (small, self.stop) if each]

    def lines(self, index):
        """A row as Markdown, after a header if it starts a table."""
        cells = _cells(self.rows[index])
        if index and list(cells) == list(_cells(self.rows[index - 1])):
            return _line(cells.values())
        return "\n".join(["", _line(cells), "|---" * len(cells) + "|", _line(cells.values())])

    def markdown(self):
        tables = "\n".join(map(self.lines, range(len(self.rows))))
        return "\n\n".join([tables, *self.notes]).strip()

    def to_dict(self):
        rows = [{name: _plain(cell) for name, cell in row.items()} for row in self.rows]
        return vars(self) | {"rows": rows}


def summary(results):
    rows = [
        {
            "Part": each.name,
            "Seconds": round(each.seconds),
            "Met": each.verdicts.count(True),
            "Missed": each.verdicts.count(False),
            "Note": " ".join(each.notes),
        }
        for each in results
    ]
    return Result("summary", "", rows).markdown()


def machine(counts_cpu):
    described = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", described.read_text()) if described.exists() else []
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    versions = (
        f"{name} {found.version}"
        for name in LIBRARIES
        if (found := next(iter(metadata.distributions(name=name)), None))
    )
    return (
        f"{names[0] if names else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB, "
        f"{platform.system()}. Times are {'CPU time' if counts_cpu else 'by the clock'}.\n"
        f"Python {platform.python_version()}, {', '.join(versions)}."
    )


def with_section(page, name, content):
    """The page with this content between the name's two marks, which are added if it lacks them."""
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    if start not in page:
        page += f"\n## {name}\n\n{start}{end}\n"
    return f"{page[: page.index(start)]}{start}\n\n{content}\n\n{page[page.index(end) :]}"


def _with_targets(row):
    return [cell for cell in row.values() if isinstance(cell, Figure) and cell.target]


def _cells(row):
    """A missed figure is bold, and a last column gives each target of the row."""
    goals = {}
    for each in _with_targets(row):
        goals[each.goal] = goals.get(each.goal, True) and each.is_met
    verdicts = "; ".join(f"{goal} {'met' if met else '**missed**'}" for goal, met in goals.items())
    return {name: _text(cell) for name, cell in row.items()} | (
        {"Target": verdicts} if goals else {}
    )


def _text(cell):
    if isinstance(cell, Figure) and cell.is_met is False:
        return f"**{cell}**"
    return f"{cell:,}" if isinstance(cell, int) else str(cell)


def _line(cells):
    return "| " + " | ".join(each.replace("|", r"\|") for each in cells) + " |"


def _plain(cell):
    if not isinstance(cell, Figure):
        return cell
    return {"value": cell.value, "error": cell.error, "target": cell.goal, "met": cell.is_met}
