"""Fitting, predicting, auditing and saving from NumPy, pandas and Polars."""

import pickle
from functools import partial
from pathlib import Path

import worstoff as wo
from benchmarks.figures import Figure, at_most, below
from benchmarks.harness import Bench
from benchmarks.interfaces import jobs
from benchmarks.interfaces.inputs import Case, draw

LIBRARIES = ["NumPy", "pandas", "Polars"]


def short_cases(bench):
    """Small, then with many groups, with text, and wide."""
    middle, wide = bench.size((100_000, 500), quick=(20_000, 100))
    shapes = [(1_000,), (middle, 20, middle // 10), (middle, 20, 2, True), (2_000, wide)]
    every = [Case(library, *shape) for shape in shapes for library in LIBRARIES]
    return bench.size(every, quick=[every[index] for index in (0, 4, 8, 10)])


def long_cases(bench):
    n_rows, n_groups = bench.size((3_000_000, 10_000), quick=(50_000, 1_000))
    every = [
        Case("NumPy", n_rows),
        Case("pandas", n_rows, 20, n_groups),
        Case("Polars", n_rows, 20, n_groups, True),
    ]
    return bench.size(every, quick=every[-1:])


def repeats(case):
    return 5 if case.n_rows <= 1_000 else 1


FITS = {"plain": jobs.plain_trees, "stopped": jobs.stopped_trees, "default": jobs.default_trees}
FITS |= {name: partial(jobs.trees, uncertainty=each) for name, each in jobs.SETS.items()}


def over_lightgbm(costs, unit, one_booster, default):
    """The cells for each fit's cost. The last two are targets."""
    return {
        "LightGBM": f"{costs['plain']:{',.0f' if unit == 'MB' else '.2f'}} {unit}",
        **{name: Figure(costs[name] / costs["plain"], target=one_booster) for name in jobs.SETS},
        "The default fit": Figure(costs["default"] / costs["stopped"], target=default),
    }


def boosting(bench):
    """One booster of 100 trees over LightGBM's time; the default fit over an early-stopped one."""
    for case in short_cases(bench):
        rows = draw(case)
        calls = (partial(fit, rows) for fit in FITS.values())
        seconds = dict(zip(FITS, bench.seconds(*calls, repeats=repeats(case)), strict=True))
        yield case.labels | over_lightgbm(seconds, "s", at_most(1.3), at_most(4))


def draw_and_fit(case, name, counts_cpu, path):
    _, seconds = Bench(None, counts_cpu=counts_cpu).timed(FITS[name], draw(Case(*case)))
    Path(path).write_text(str(seconds))


def long_boosting(bench):
    """The same on long tables, and the peak memory of each fit's process, table included."""
    path = bench.scratch / "seconds"
    for case in long_cases(bench):
        seconds, peaks = {}, {}
        for name in FITS:
            cost = bench.alone(draw_and_fit, tuple(case), name, bench.counts_cpu, str(path))
            seconds[name], peaks[name] = float(path.read_text()), cost.megabytes
        yield case.labels | over_lightgbm(seconds, "s", at_most(1.3), at_most(4))
        yield case.labels | over_lightgbm(peaks, "MB", at_most(1.5), at_most(1.5))


def other_fits(bench):
    """A linear model, a game and the calibrator, each over its peer's time."""
    pairs = {
        "Linear": (jobs.line, jobs.plain_line),
        "A game's round": (jobs.game, jobs.plain_learner),
        "Calibrator": (jobs.calibrator, jobs.plain_calibrator),
    }
    for case in short_cases(bench) + long_cases(bench):
        rows, row = draw(case), case.labels
        for name, (ours, peer) in pairs.items():
            turns = [bench.timed(ours, rows) for _ in range(repeats(case))]
            (theirs,) = bench.seconds(partial(peer, rows), repeats=len(turns))
            rounds = turns[0][0].n_iter_ if ours is jobs.game else 1
            seconds = min(seconds for _, seconds in turns) / rounds
            row |= {
                f"{name}, s": Figure(seconds, ".3f"),
                f"{name}: ratio": Figure(seconds / theirs),
            }
        yield row


def prediction(bench):
    """predict_proba over its peer's time, for many rows and for one."""
    many, wide = bench.size((1_000_000, 500), quick=(20_000, 100))
    shapes = [(many, 20, 2, False), (many, 20, 10_000, True), (many // 20, wide, 2, False)]
    every = [Case(library, *shape) for shape in shapes for library in LIBRARIES]
    for case in bench.size(every, quick=every[::4]):
        rows = draw(case)
        pairs = jobs.predictors(rows.head(max(case.n_rows // 20, 1_000)))
        for asked, turns, target in (rows, 1, at_most(1.2)), (rows.head(1), 30, below(2)):
            row = case.labels | {"Rows asked": len(asked.y)}
            for name, pair in pairs.items():
                ours, theirs = bench.seconds(
                    *(partial(each, asked) for each in pair), repeats=turns
                )
                row[name] = Figure(ours / theirs, target=target if name == "Boosting" else None)
            yield row


def audits(bench):
    """The audit and its report, over the time of pandas's means by group and a page of them."""
    for case in short_cases(bench) + long_cases(bench):
        rows = draw(case)
        audit = partial(wo.audit, rows.y, rows.scores, sensitive_features=rows.groups)
        result, (means, _) = audit(), jobs.audit_by_hand(rows)
        calls = [audit, partial(audit, X=rows.X), partial(jobs.audit_by_hand, rows)]
        ours, sliced, theirs = bench.seconds(*calls, repeats=repeats(case))
        calls = [result.to_html, result.__str__, result.to_dict, partial(jobs.page_by_hand, means)]
        page, text, data, their_page = bench.seconds(*calls, repeats=2)
        yield case.labels | {
            "Audit, s": Figure(ours, ".3f"),
            "Audit: ratio": Figure(ours / theirs, ".1f"),
            "With slices, s": Figure(sliced, ".3f"),
            "Page, s": Figure(page),
            "Page: ratio": Figure(page / their_page, ".1f"),
            "Text, s": Figure(text, ".3f"),
            "`to_dict`, s": Figure(data, ".3f"),
        }


def files(bench):
    """Saving and loading, over the time of pickle, which checks nothing."""
    path, pickled = bench.scratch / "model", bench.scratch / "pickle"
    fits = {
        "Boosting": jobs.trees,
        "Linear": jobs.line,
        "Game": jobs.linear_game,
        "Calibrator": jobs.calibrator,
    }
    shapes = [(1_000,), bench.size((100_000, 20, 10_000, True), quick=(10_000, 20, 1_000, True))]
    for case in (Case("Polars", *shape) for shape in shapes):
        for name, fit in fits.items():
            model = fit(draw(case))
            save, dump, load, undump = bench.seconds(
                partial(wo.save, model, path),
                lambda model=model: pickled.write_bytes(pickle.dumps(model)),
                partial(wo.load, path),
                lambda: pickle.loads(pickled.read_bytes()),
                repeats=3,
            )
            yield case.labels | {
                "Model": name,
                "Save, ms": Figure(1e3 * save, ".1f"),
                "Save: ratio": Figure(save / dump, ".1f"),
                "Load, ms": Figure(1e3 * load, ".1f"),
                "Load: ratio": Figure(load / undump, ".1f"),
            }


PARTS = [boosting, long_boosting, other_fits, prediction, audits, files]
