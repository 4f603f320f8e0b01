"""`worstoff fit`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import Context, Option

from worstoff.cli import options
from worstoff.cli.build_estimator import ModelOptions
from worstoff.cli.options import file_option
from worstoff.errors import InputError, silenced
from worstoff.io.dialect import Dialect

if TYPE_CHECKING:
    from worstoff.io.table import Table
    from worstoff.model_selection.dataset import Dataset


def fit(
    *,
    context: Context,
    data: options.Data,
    groups: options.Columns = options.GROUPS,
    group_probabilities: options.Columns = options.columns_option(
        "A column for each group, with each row's probability of being in it."
    ),
    given: options.RowOptions,
    out: Path | None = file_option("Write the model here."),
    report: Path | None = options.REPORT,
    title: options.Title = None,
    as_json: options.Json = False,
    test: Path | None = file_option("Audit on this table, and train on all DATA."),
    training: options.TrainingOptions,
    groups_as_features: bool = Option(
        False, "--groups-as-features", help="Let the model see the group columns."
    ),
    favorable: options.Favorable = None,
    task: options.Task = "auto",
    model: ModelOptions,
    encoder_options: options.EncoderOptions,
    cluster: options.ClusterOptions,
    dialect: Dialect,
) -> None:
    """Train a robust model and a plain one, and audit both on rows that neither has seen."""
    from sklearn.pipeline import make_pipeline

    from worstoff.cli import output
    from worstoff.cli.record import with_command
    from worstoff.cli.roles import Roles
    from worstoff.data.features import read_features
    from worstoff.data.quantities import groups_as_given
    from worstoff.io.table import Table, find_label
    from worstoff.model_selection.leakage import warn_of_problems
    from worstoff.model_selection.model_audit import audit_rows
    from worstoff.model_selection.repeats import keep_repeats_together
    from worstoff.model_selection.splitting import describe_split, prepare_split
    from worstoff.model_selection.training import train
    from worstoff.model_selection.training_rows import check_test_rows, fingerprint
    from worstoff.postprocessing.base import unwrapped
    from worstoff.report.model import summary_of

    output.check_outputs([out, report], [data, test], model.mixtures)
    seed, verbose, independent = training.seed, not training.quiet, given.independent_rows
    with cluster.tables() as open_table:
        table = open_table(data, dialect, [given.target])
        about = model.environments, groups_as_features, task, group_probabilities
        roles = Roles(table, given, training, groups, *about)
        estimator, calibrator = model.build(table, roles, cluster.is_used, seed, verbose)
        embedder = encoder_options.embedder(roles.texts, verbose)
        if favorable is not None and len(roles.classes) != 2:
            raise InputError("--favorable needs a target with two labels.")
        favorable_label = find_label(favorable, roles.classes, "--favorable")
        whole, notes = table.rows(roles.training_rows), table.notes
        notes = {"positive_label": roles.positive, "favorable_label": favorable_label, **notes}
        table.close()
        whole, has_repeats, told, doubts = prepare_split(
            whole, roles.is_regression, training.split, independent
        )
        # A few rows tell each column's kind, but reading --test takes every category.
        features = whole.sample.features
        with silenced():  # Training says what is amiss.
            rows, schema = whole, read_features(features if test else features.head(1000)).schema
        if test is None:
            rows, held_out = whole.split(roles.is_regression, training.test_size, seed)
            told.insert(0, describe_split(whole, rows, held_out))
        else:
            output.check_other_files(data, test)
            test_table = open_table(test, dialect, [given.target], notes)
            held_out = test_table.rows(partial(roles.later_rows, schema))
            test_table.close()
            doubts += check_test_rows(rows, held_out, schema, has_repeats)
            held_out = keep_repeats_together(held_out, independent).rows
        if whole.sample.times is not None and cluster.is_used and model.model == "boosting":
            doubts.append(
                "On a cluster, early stopping uses random validation rows, not the latest ones. "
                "So both models may have more trees than later rows call for."
            )
        known = fingerprint(rows, whole, schema, has_repeats) if out else None
        del whole, features

        plain_dialect = replace(dialect, header_row=1, columns=None, sheet=None)
        mixtures = model.mixtures and _mixtures(Table(model.mixtures, plain_dialect), rows.sample)
        doubts += warn_of_problems(rows.sample, roles.is_regression)
        if embedder is not None:
            embedder.fit()
            rows, held_out = rows.transformed(embedder), held_out.transformed(embedder)
        trained = train(rows, estimator, calibrator, model.max_cost, mixtures, seed)
        robust = trained.model
        robust.schema_.remember(known)
        for part in filter(None, [robust, unwrapped(robust), embedder]):
            part.set_params(**{key: False for key in part.get_params() if key.endswith("verbose")})
        with groups_as_given():  # Training has checked the groups, on more rows.
            labels = {"pos_label": roles.positive, "favorable_label": favorable_label}
            result = audit_rows(robust, held_out, trained.baseline, **labels)
    result.results.notes.extend([*told, *trained.notes])
    result.results.cautions.extend(doubts)
    result.model_summary = summary_of(robust).plus(plots=trained.plots)
    shipped = robust if embedder is None else make_pipeline(embedder, robust)
    result.record = with_command(result.record, context)
    output.write_results(result, report, as_json, out, shipped, **notes)


def _mixtures(table: "Table", training: "Dataset") -> list[dict[Any, float]]:
    """A column for each environment, headed by its name, and a row for each round."""
    from worstoff.data.partition import read_groups
    from worstoff.data.sample import public_key
    from worstoff.io.table import matching

    keys = [] if training.groups is None else read_groups(training.groups).keys
    by_name = {", ".join(map(str, key)): public_key(key) for key in keys}
    shares = {
        by_name.get(matching(name, list(by_name), name), name): table.numbers(name)
        for name in table.frame.columns
    }
    return [dict(zip(shares, row, strict=True)) for row in zip(*shares.values(), strict=True)]
