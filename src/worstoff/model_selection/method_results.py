"""Several methods on the same splits, and how surely they differ."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy.special import stdtrit

from worstoff.arrays import Floats
from worstoff.audits.estimates import Estimate
from worstoff.audits.measurements import Measurements
from worstoff.audits.sufficiency.curves import Band
from worstoff.data.frames import result_frame
from worstoff.files import PathLike
from worstoff.report import compare as report
from worstoff.report.delivery import written
from worstoff.report.record import Record
from worstoff.report.text import plain_text


@dataclass(frozen=True)
class SplitResult:
    """One method on one split. `curve` is of outcome against score, for the class `label`."""

    figures: dict[str, float]
    gaps: dict[tuple[Any, ...], float]
    curve: Band | None
    label: Any

    @classmethod
    def of(cls, measured: Measurements, seconds: float) -> "SplitResult":
        model, calibration = measured.model, measured.calibration
        figures = {
            "accuracy": 1 - model["error"].overall.estimate,
            "log_loss": model["log_loss"].overall.estimate,
            "worst_group_error": model["error"].worst.estimate,
            "gap": calibration.gap.estimate if calibration.gap else 0.0,
            "seconds": seconds,
        }
        own, curves = model.get("own_gap"), calibration.reliability
        gaps = dict(zip(own.keys, own.estimate.tolist(), strict=True)) if own else {}
        if curves is None:
            return cls(figures, gaps, None, None)
        return cls(figures, gaps, curves.pooled, curves.label)


@dataclass(frozen=True)
class MethodResult:
    """One method on every split. With a `penalty` it is only a point on FAMS's curve."""

    name: str
    splits: list[SplitResult]
    is_plain: bool
    uses_groups: bool
    penalty: float | None

    def values(self, figure: str) -> Floats:
        """On each split: "accuracy", "log_loss", "worst_group_error", "gap" or "seconds"."""
        return np.array([each.figures[figure] for each in self.splits])

    def gaps_of(self, key: tuple[Any, ...]) -> Floats:
        return np.array([each.gaps[key] for each in self.splits if key in each.gaps])

    def curve(self, label: Any) -> Band | None:
        """The splits' mean, and a standard deviation to each side, where they all have scores."""
        curves = [each.curve for each in self.splits if each.curve and each.label == label]
        if not curves:
            return None
        ends = max(each.scores[0] for each in curves), min(each.scores[-1] for each in curves)
        scores = np.linspace(*ends, 15)
        outcomes = np.array([np.interp(scores, each.scores, each.centre) for each in curves])
        mean, spread = outcomes.mean(axis=0), outcomes.std(axis=0)
        return Band(scores, mean, mean - spread, mean + spread)


@dataclass(frozen=True)
class BestChange:
    """The best method's change from the best plain one."""

    leader: MethodResult
    plain: MethodResult
    change: Estimate

    @property
    def is_clear(self) -> bool:
        return self.change.low > 0 or self.change.high < 0


@dataclass(frozen=True, repr=False)
class MethodComparison:
    """What `compare` found. Print it for a summary. `methods` has each one's `MethodResult`."""

    SIGNS: ClassVar = {"accuracy": -1, "log_loss": 1, "worst_group_error": 1, "gap": 1}
    """The figures that are ranked. Times its sign, less is better."""

    results: list[MethodResult]
    n_rows: int
    test_share: float
    notes: list[str]
    by_time: bool = False
    cautions: Sequence[str] = ()
    """Those of the `notes` that are reasons to doubt the figures."""
    record: Record = field(default_factory=Record, compare=False)

    @property
    def methods(self) -> list[MethodResult]:
        return [each for each in self.results if each.penalty is None]

    @property
    def n_splits(self) -> int:
        return len(self.results[0].splits)

    def to_frame(self, backend: str | None = None) -> Any:
        """A row for each method and split. `backend` is "pandas", if installed, or "polars"."""
        rows = [
            {"method": each.name, "uses_groups": each.uses_groups, "penalty": each.penalty}
            | {"split": number, **split.figures}
            for each in self.results
            for number, split in enumerate(each.splits)
        ]
        return result_frame({name: [row[name] for row in rows] for name in rows[0]}, backend)

    def to_dict(self) -> dict[str, Any]:
        """Every figure, in types that `json.dumps` accepts."""
        return report.comparison_facts(self)

    def to_html(self, path: PathLike | None = None, *, title: str | None = None) -> str:
        """The report as one self-contained page, which is also written to `path` if given."""
        return written(report.comparison_page(self, self.record.plus(title=title)), path)

    def __repr__(self) -> str:
        return plain_text(report.comparison_summary(self))

    def best(self, figure: str, among: list[MethodResult]) -> MethodResult:
        return min(among, key=lambda each: self.SIGNS[figure] * each.values(figure).mean())

    def best_plain(self, figure: str) -> MethodResult:
        return self.best(figure, [each for each in self.methods if each.is_plain])

    def best_change(self, figure: str, uses_groups: bool) -> BestChange | None:
        """Among the methods that do, or do not, need each row's group. None if there are none.

        The splits share rows, so the variance is Nadeau and Bengio's. The leader was picked for
        its result, so the confidence interval has Bonferroni's correction for all its rivals.
        """
        rivals = [
            each for each in self.methods if each.uses_groups == uses_groups and not each.is_plain
        ]
        if not rivals:
            return None
        leader, plain = self.best(figure, rivals), self.best_plain(figure)
        changes = leader.values(figure) - plain.values(figure)
        variance = changes.var(ddof=1) * (
            1 / len(changes) + self.test_share / (1 - self.test_share)
        )
        reach = float(stdtrit(len(changes) - 1, 1 - 0.025 / len(rivals)) * np.sqrt(variance))
        mean = float(changes.mean())
        return BestChange(leader, plain, Estimate(mean, mean - reach, mean + reach))

    def worst_groups(self, count: int) -> list[tuple[Any, ...]]:
        """Those with plain training's largest gaps, as a mean over the splits."""
        plain = self.best_plain("log_loss")
        keys = dict.fromkeys(key for each in plain.splits for key in each.gaps)
        return sorted(keys, key=lambda key: -plain.gaps_of(key).mean())[:count]
