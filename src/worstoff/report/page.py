"""The parts of a report, as plain text and numbers. `html.render_page` lays them out.

A page opens with an `Answer` to the question that was asked. Then come its contents, its
`Section`s, the `Record` with lines to sign, and the methods.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from worstoff.report.intervals import IntervalChart
from worstoff.report.record import Record
from worstoff.report.tables import TextTable
from worstoff.report.wording import Finding

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class KeyFigure:
    """A large figure, with a few words above it and a few below."""

    label: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class LimitMark:
    """A limit as it was stated, and the sentences that give its figure."""

    text: str
    is_kept: bool
    detail: str

    @property
    def finding(self) -> Finding:
        return f"Limit {'kept' if self.is_kept else 'broken'}", f"{self.text}. {self.detail}"


@dataclass(frozen=True)
class Chart:
    """`drawing` may be a function, which is called for a wide screen and again for a narrow one.

    A figure from `plots.new_figure` then takes the right width by itself.
    """

    title: str
    drawing: "IntervalChart | Figure | Callable[[], Figure]"
    caption: str = ""


@dataclass(frozen=True)
class Blank:
    """Ruled lines, to be filled in by hand."""

    prompt: str


Block = str | Finding | TextTable | Chart | Blank
"""A string is a paragraph."""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Answer:
    """The first screen. `also` is what must be read together with the `sentence`."""

    question: str
    sentence: str
    figures: Sequence[KeyFigure] = ()
    chart: Chart | None = None
    limits: Sequence[LimitMark] = ()
    cautions: Sequence[str] = ()
    also: Sequence[Finding] = ()


@dataclass(frozen=True)
class Page:
    """`title` serves unless the record has one. `scope` says which rows were looked at."""

    title: str
    scope: str
    answer: Answer
    sections: Sequence[Section]
    record: Record
    methods: Sequence[Block] = ()
