"""`compare`. LightGBM and torch can crash together, so each trains in a process of its own."""

import hashlib
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

import worstoff as wo
from worstoff.data.columns import group_columns, require_columns
from worstoff.data.labels import classes_of, is_quantity, read_labels
from worstoff.data.partition import read_groups
from worstoff.data.quantities import groups_as_given
from worstoff.data.sample import refuse_probabilities
from worstoff.errors import (
    InputError,
    WorstoffError,
    WorstoffWarning,
    check_number,
    listed,
    naming_flags,
    phrased,
    silenced,
)
from worstoff.model_selection.method_results import MethodComparison, MethodResult, SplitResult
from worstoff.model_selection.methods import Method, choose_methods
from worstoff.models.fingerprints import inner_fits
from worstoff.models.refitting import final_step, outputs_of
from worstoff.postprocessing.wrapped import fit_copy
from worstoff.progress import progress_bars
from worstoff.report.record import Checksum, Record

if TYPE_CHECKING:
    from worstoff.model_selection.dataset import Dataset


def compare(
    X: Any,
    y: Any,
    *,
    sensitive_features: Any = None,
    group_probabilities: Any = None,
    methods: Any = None,
    uncertainty: Any = "auto",
    penalties: Iterable[float] = (0.001, 0.01, 0.1, 1.0),
    n_splits: int = 5,
    embedder: Any = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    clusters: Any = None,
    times: Any = None,
    test_size: float = 0.25,
    split: str = "auto",
    independent_rows: bool = False,
    random_state: int = 0,
    verbose: bool = False,
) -> MethodComparison:
    """Train several classifiers on repeated splits, and measure each beside plain training.

    Parameters
    ----------
    X, y, sensitive_features
    group_probabilities
        Refused: several of the methods need each row's group.
    methods : list or dict, optional
        Names such as "boosting" and "fams", by default all; a dict of your own estimators by name;
        or a list of both. Each is fitted in another process, with the split's `random_state`.
        One that refuses the rows is left out, with a note.
    uncertainty : UncertaintySet, default "auto"
        What the built-in robust methods protect.
    penalties : list of float
        FAMS is also fitted at each of these lambdas.
    n_splits : int, default 5
    embedder : TextEmbedder, optional
        It turns its `columns` of X into vectors, once for all methods.
    sample_weight, pos_label : optional
        As for `audit`.
    clusters, times, test_size, split, independent_rows, random_state
        As for `holdout_split`.
    verbose : bool, default False

    References
    ----------
    Nadeau and Bengio (2003), Inference for the Generalization Error.
    """
    # These load Polars.
    from worstoff.model_selection.dataset import read_dataset
    from worstoff.model_selection.leakage import warn_of_problems
    from worstoff.model_selection.splitting import check_split, prepare_split

    refuse_probabilities(group_probabilities, "compare")
    check_split(test_size, random_state)
    check_number("n_splits", n_splits, 2, whole=True)
    chosen = choose_methods(methods, penalties)
    rows = read_dataset(X, y, sensitive_features, sample_weight, clusters, times)
    rows = replace(rows, texts=[] if embedder is None else embedder.column_names)
    require_columns(rows.features.columns, rows.texts)
    classes = classes_of(read_labels(y))
    if len(classes) < 2 or is_quantity(classes):
        raise InputError(f"compare needs two or more classes, not the values {listed(classes)}.")
    if sensitive_features is None:
        raise InputError("compare measures each method by group, so it needs sensitive_features.")
    problems, fingerprint = warn_of_problems(rows, False), _fingerprint(rows)
    rows, _, split_notes, cautions = prepare_split(rows, False, split, independent_rows)
    seeds = [(random_state + turn) % 2**32 for turn in range(n_splits)]
    splits, results = rows.splits(False, test_size, seeds), list[MethodResult]()
    labels = {"labels": classes, "pos_label": pos_label}
    shared = uncertainty, labels, naming_flags if phrased("", "command line") else nullcontext
    notes: dict[str, dict[str, None]] = defaultdict(dict)
    with _process() as networks, _process() as others, progress_bars(verbose) as progress:
        if embedder is not None:
            rows = networks.submit(lambda: rows.transformed(embedder.fit())).result()
        for name, method in chosen:
            title = name + (f", lambda {method.penalty:g}" if method.penalty else "")
            process = networks if method.needs_torch else others
            by_form: dict[tuple[str, bool], list[SplitResult]] = defaultdict(list)
            try:
                for done, (sides, seed) in enumerate(zip(splits, seeds, strict=True)):
                    progress(title, done, n_splits)
                    parts = map(rows.filter, sides)
                    task = process.submit(_run, name, method, *parts, seed, *shared)
                    found, warned = task.result()
                    for form, result in found.items():
                        by_form[form].append(result)
                    for message in warned:
                        notes[message][name] = None
            except InputError as error:
                notes[f"Left out. {error}"][name] = None
                continue
            progress(title, n_splits, n_splits)
            for (shown, uses_groups), each in by_form.items():
                results += [MethodResult(shown, each, method.is_plain, uses_groups, method.penalty)]
    told = [f"{', '.join(names)}: {message}" for message, names in notes.items()]
    if rows.clusters is not None and rows.clusters.name in group_columns(rows.groups, "groups"):
        told.append(
            "The split is by group, so every held-out group is new, and knowing it is no help."
        )
    if rows.times is not None:
        told.append(
            f"Each split holds out the latest of its rows by {rows.times.name!r}, and ends earlier "
            f"than the one before."
        )
    if not any(each.is_plain for each in results):
        raise InputError(f"Plain training failed. {' '.join(told)}")
    share = float(np.mean([held.mean() for _, held in splits]))
    doubts = [*problems, *cautions]
    told = [*doubts, *split_notes, *told]
    options = {"methods": [*dict.fromkeys(name for name, _ in chosen)], "uncertainty": uncertainty}
    options |= {"n_splits": n_splits, "test_size": test_size, "random_state": random_state}
    options |= {"pos_label": pos_label, "split": split, "independent_rows": independent_rows}
    record = Record(options=options).plus(fingerprint)
    return MethodComparison(
        results, rows.n_rows, share, told, rows.times is not None, doubts, record
    )


def _fingerprint(rows: "Dataset") -> Checksum:
    hashed = hashlib.sha256()
    for each in read_labels(rows.target), read_groups(rows.groups):
        hashed.update(repr(each.keys).encode() + each.codes.astype("<i8").tobytes())
    for part in rows.features.iter_slices():
        hashed.update(part.write_ndjson().encode())
    subject = "labels, groups and features" if rows.features.width else "labels and groups"
    return Checksum("Values compared", hashed.hexdigest(), f"SHA-256 of the {subject}")


@contextmanager
def _process() -> Iterator[ProcessPoolExecutor]:
    """By loky, since a process of `multiprocessing` would run the user's script again."""
    try:
        with ProcessPoolExecutor(1) as process:
            yield process
    except BrokenProcessPool as error:
        raise WorstoffError(
            "A training process was stopped, perhaps for lack of memory. Try fewer methods."
        ) from error


def _run(
    name: str,
    method: Method,
    training: "Dataset",
    testing: "Dataset",
    seed: int,
    uncertainty: Any,
    labels: dict[str, Any],
    wording: Callable[[], Any],
) -> tuple[dict[tuple[str, bool], SplitResult], list[str]]:
    """The results by name and by whether the groups were used to predict, and any warnings."""
    model, start = method.estimator(uncertainty, seed), time.perf_counter()
    with warnings.catch_warnings(record=True) as caught, wording(), inner_fits():
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", WorstoffWarning)
        context = training.context | {"times": training.times}
        if getattr(final_step(model)[1], "group_columns", None) is not None:
            del context["sensitive_features"]  # It finds them in X.
        model = fit_copy(model, training.X, training.target, slice(None), context)
    seconds, results = time.perf_counter() - start, {}
    # FAMS has two: the shared model's, and that of the groups' own posteriors.
    forms = [("fams-shared", False)] if name == "fams" else []
    for shown, uses_groups in [*forms, (name, method.with_groups)]:
        with silenced(), groups_as_given():
            groups = testing.groups if uses_groups else None
            decided, scores, _ = outputs_of(model, testing.X, groups)
            audited = wo.audit(testing.target, scores, y_pred=decided, **labels, **testing.context)
        results[shown, uses_groups] = SplitResult.of(audited.measurements, seconds)
    return results, [str(each.message) for each in caught]
