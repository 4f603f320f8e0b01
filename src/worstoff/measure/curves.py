"""What one score means in each group: the pooled curve of outcomes, and each group's deviation."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d
from scipy.special import chdtrc, ndtri

from worstoff.arrays import Floats
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample
from worstoff.measure.score_table import ScoreTable, quantile_bins
from worstoff.stats.design_effect import design_effects
from worstoff.stats.deviations import Evidence, Spread, learn_spreads, posterior_draws

N_BINS = 16
MOST_PICTURED = 5
LARGE_GROUP = 1_000
"""With this many rows in the typical row's group, seven coefficients are fitted, not four."""


@dataclass(frozen=True)
class Draws:
    """Of each group's mean absolute distance from the pooled curve, and from the score itself."""

    gaps: Floats
    errors: Floats
    coefficients: Floats
    centre: Floats


@dataclass(frozen=True)
class Band:
    scores: Floats
    centre: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Pictures:
    """The mean outcome at each score, in all rows and in the groups that depart most from that.

    Beyond two classes they are for one, at position `label`, against the rest.
    """

    pooled: Band
    groups: dict[int, Band]
    label: int | None
    gap: float


class GroupCurves:
    """`are_chances` says that the scores claim to be the outcomes' probabilities."""

    def __init__(
        self,
        outcomes: NDArray[Any],
        scores: Floats,
        groups: Partition,
        sample: Sample,
        are_chances: bool,
    ) -> None:
        self.is_binary = outcomes.dtype == bool
        self.table = table = ScoreTable(groups, quantile_bins(scores, N_BINS), sample.mass)
        self.mean_scores, self.mean_outcomes = table.bin_means(scores), table.bin_means(outcomes)
        self.group_mass = table.mass.sum(axis=1)
        # A group's rows count as that many equal rows as would be as precise.
        self.worth = self.group_mass / np.maximum(table.squares.sum(axis=1), 1e-300)
        self.residuals = residuals = outcomes - _pooled_curve(outcomes, scores, sample.mass)
        residuals -= table.bin_means(residuals)[table.bins]
        self.variances = variances = _steadied(
            table.bin_means(residuals**2), table.bin_mass, self.is_binary
        )
        claimed = self.mean_scores * (1 - self.mean_scores) * are_chances
        self.bin_noise = _bin_noise(residuals, np.maximum(variances, claimed), table, sample)

        n_coefficients = 7 if self.group_mass @ groups.counts >= LARGE_GROUP else 4
        # For a yes or no, the first coefficient is then a shift in log odds.
        shape = variances if self.is_binary else np.ones(1)
        self.basis = _basis(table.bin_mass, shape, variances, n_coefficients)
        self.probes = self.basis / variances[:, None]
        products = self.probes[:, :, None] * self.basis[:, None, :]
        information = np.tensordot(table.mass * self.worth[:, None], products, 1)
        self.own_information = np.einsum("gkk->gk", information)
        kurtosis = table.bin_mass * table.bin_means(np.square(residuals**2)) @ self.probes**4

        noise = self.inflation = design_effects(residuals, groups, sample)
        if not self.is_binary:  # A yes or no has its noise fixed by its mean. A quantity does not.
            noise = noise * _noisiness(
                residuals / np.sqrt(variances)[table.bins], groups, sample.mass
            )
        scores = table.totals(residuals) @ self.probes * (self.worth / noise)[:, None]
        self.evidence = Evidence(scores, information / noise[:, None, None], kurtosis)

    def p_value(self, n_permutations: int, rng: np.random.Generator) -> float:
        """For the hypothesis that the score means the same in every group.

        For a quantity, each deal also measures each group's noise anew, so that a noisy group is
        not taken for a shifted one. The squares travel with the residuals as imaginary parts.
        """
        table = self.table
        values: NDArray[Any] = self.residuals
        observed: NDArray[Any] = table.totals(values) / np.sqrt(self.inflation)[:, None]
        if not self.is_binary:
            squares = values**2 / self.variances[table.bins]
            squares -= table.bin_means(squares)[table.bins]
            values, observed = values + 1j * squares, observed + 1j * table.totals(squares)
        shuffled = table.shuffled_totals(values, n_permutations, rng)
        statistics = np.concatenate([*map(self._statistics, chain([observed[None]], shuffled))])
        centre, spread = statistics.mean(axis=0), statistics.std(axis=0)
        standard = (statistics - centre) / np.maximum(spread, 1e-6 * (1 + centre))
        # Plain shifts are the commonest fault, so they get a head start.
        best = (standard - 0.3 * np.sqrt(np.arange(standard.shape[1]))).max(axis=1)
        return float(np.mean(best >= best[0] - 1e-4))

    def forget_rows(self) -> None:
        """Only the test needs them, and the draws need the memory."""
        del self.residuals, self.table.cells

    def draws(self, n_draws: int, least_chance: float, rng: np.random.Generator) -> Draws:
        table, coefficients = (
            self.table,
            posterior_draws(self.evidence, self._spreads, n_draws, least_chance, rng),
        )
        # The pooled curve is by definition the mean of the groups' own.
        centre = (
            np.einsum("bdk,bk->db", np.tensordot(table.mass.T, coefficients, 1), self.basis)
            / table.bin_mass
        )
        offsets = self.pooled_errors(n_draws, rng)
        shares = (table.mass / np.maximum(self.group_mass, 1e-300)[:, None])[:, :, None]
        gaps, errors = np.empty((2, *coefficients.shape[:2]))
        size = 500_000 // centre.size + 1
        for start in range(0, len(gaps), size):
            some = slice(start, start + size)
            deviations = coefficients[some] @ self.basis.T - centre
            for found, values in (gaps, deviations), (errors, deviations + offsets):
                found[some] = (np.abs(values, out=values) @ shares[some])[..., 0]
        return Draws(gaps, errors, coefficients, centre)

    def pictures(self, usual: Draws, wary: Draws, label: int | None, miss: float) -> Pictures:
        ends = (0, 1) if self.is_binary else (-np.inf, np.inf)
        margin = -ndtri(miss) * self.bin_noise
        pooled = Band(
            self.mean_scores, *np.clip(self.mean_outcomes + np.outer([0, -1, 1], margin), *ends)
        )
        gaps, bands = usual.gaps.mean(axis=1), {}
        for group in np.argsort(-gaps - 1e-6 * wary.gaps.mean(axis=1))[
            : MOST_PICTURED * (len(gaps) > 1)
        ]:
            likely, possible = (
                each.coefficients[group] @ self.basis.T - each.centre for each in (usual, wary)
            )
            reach = np.hypot(
                np.quantile(possible, [miss, 1 - miss], axis=0) - likely.mean(axis=0), margin
            )
            curves = np.clip(
                self.mean_outcomes + likely.mean(axis=0) + [0 * margin, -reach[0], reach[1]], *ends
            )
            seen = self.table.rows[group] > 0
            bands[int(group)] = Band(self.mean_scores[seen], *curves[:, seen])
        return Pictures(pooled, bands, label, float(self.group_mass @ gaps))

    @property
    def surely_differ(self) -> bool:
        return max(each.chance_of_any for each in self._spreads) > 0.99

    def pooled_errors(self, n_draws: int, rng: np.random.Generator) -> Floats:
        """Draws of the pooled curve less the score, in each bin."""
        standard = (self.mean_outcomes - self.mean_scores) / self.bin_noise
        # The share that is signal, as it would be at each chance level of the noise.
        kept = np.maximum(
            1 - rng.chisquare(len(standard), (n_draws, 1)) / (standard @ standard + 1e-300), 0
        )
        return self.bin_noise * (
            kept * standard + np.sqrt(kept) * rng.standard_normal((n_draws, len(standard)))
        )

    @property
    def pooled_p_value(self) -> float:
        """For the hypothesis that the score is calibrated over all rows."""
        standard = (self.mean_outcomes - self.mean_scores) / self.bin_noise
        return float(chdtrc(len(standard), standard @ standard))

    @cached_property
    def _spreads(self) -> list[Spread]:
        return learn_spreads(self.evidence)

    def _statistics(self, totals: NDArray[Any]) -> Floats:
        """For each coefficient, its spread over the groups; and the one most shifted group."""
        information = self.own_information
        squares = np.square(totals.real @ self.probes * self.worth[:, None])
        if not self.is_binary:
            rows = self.group_mass * self.worth
            noise = 1 + totals.imag.sum(axis=-1) * self.worth / (rows + 1)
            squares /= np.maximum(noise, 1 / (rows + 1))[..., None]
        spreads = (squares / (information + 1 / 0.07**2)).sum(axis=1)
        return np.column_stack(
            [spreads, np.sqrt(squares[..., 0] / (information[:, 0] + 5)).max(axis=1)]
        )


def _pooled_curve(outcomes: Floats, scores: Floats, mass: Floats) -> Floats:
    """Each row's expected outcome. Lines between bins keep a group's lower scores from counting."""
    bins = quantile_bins(scores, int(np.clip(len(scores) ** (1 / 3), 4, 100)))
    knots, heights = (
        np.bincount(bins, mass * each) / np.bincount(bins, mass) for each in (scores, outcomes)
    )
    slopes = (
        np.gradient(heights, knots) if (np.diff(knots) > 0).all() and len(knots) > 1 else 0 * knots
    )
    curve = slopes[bins]
    curve *= scores
    curve += (heights - slopes * knots)[bins]
    return curve


def _steadied(variances: Floats, bin_mass: Floats, is_binary: bool) -> Floats:
    """A quantity's bin that happens to lack a large value is as noisy as its neighbours."""
    if not is_binary:
        variances = np.maximum(variances, uniform_filter1d(variances, 5, mode="nearest"))
    return np.maximum(variances, (1e-3 if is_binary else 0.05) * (bin_mass @ variances or 1))


def _bin_noise(residuals: Floats, variances: Floats, table: ScoreTable, sample: Sample) -> Floats:
    """The standard error of each bin's mean outcome."""
    inflation: Floats = np.ones(1)
    if sample.clusters is not None:
        bins = Partition(table.bins.astype(np.intp), [()] * len(variances), ())
        inflation = design_effects(residuals, bins, sample)
    return np.sqrt(inflation * variances * table.squares.sum(axis=0)) / table.bin_mass


def _noisiness(standard: Floats, groups: Partition, mass: Floats) -> Floats:
    """Each group's variance. Under long tails a quiet group is mostly lucky, so is not believed."""
    group_mass = np.maximum(groups.sums(mass), 1e-300)
    means, squares = (groups.sums(mass * each) / group_mass for each in (standard, standard**2))
    rows = group_mass**2 / np.maximum(groups.sums(mass * mass), 1e-300)
    freedom, within = np.maximum(rows - 1, 0), rows * (squares - means**2)
    usual = within.sum() / freedom.sum() if freedom.sum() > 1e-6 else 1.0
    kurtosis = mass @ np.square(standard**2) / (mass @ standard**2 + 1e-100) ** 2
    mild, wary = (
        (within + imagined * usual) / (freedom + imagined) for imagined in (2, 2 + kurtosis**2)
    )
    return np.maximum(np.maximum(mild, wary), 1e-6)


def _basis(bin_mass: Floats, shape: Floats, variances: Floats, count: int) -> Floats:
    """`shape` times polynomials in the score's rank. One row has information 1 about each."""
    ranks = ndtri(np.clip(np.cumsum(bin_mass) - bin_mass / 2, 0.01, 0.99))
    roots = np.sqrt(bin_mass / variances)[:, None]
    powers = np.vander(ranks, min(count, len(ranks)), increasing=True)
    return np.linalg.qr(roots * shape[:, None] * powers)[0] / roots
