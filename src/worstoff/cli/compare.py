"""`worstoff compare`."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from typer import Context, Option

import worstoff as wo
from worstoff.cli import options
from worstoff.cli.protect import parse_protect
from worstoff.errors import InputError
from worstoff.io.dialect import Dialect
from worstoff.model_selection.methods import METHODS


def compare(
    *,
    context: Context,
    data: options.Data,
    groups: list[str] = options.columns_option(options.GROUPS.help, ...),
    given: options.RowOptions,
    methods: list[str] | None = options.columns_option(f"By default all: {', '.join(METHODS)}."),
    report: Path | None = options.REPORT,
    title: options.Title = None,
    splits: int = Option(5, min=2, max=1000, help="The number of splits."),
    penalties: str = Option(
        "0.001,0.01,0.1,1",
        metavar="A,B",
        help="FAMS is also fitted at each of these lambdas, or none.",
    ),
    protect: options.Protect = "auto",
    as_json: options.Json = False,
    training: options.TrainingOptions,
    encoder_options: options.EncoderOptions,
    dialect: Dialect,
) -> None:
    """Train several methods on repeated splits, and measure each beside plain training."""
    from worstoff.cli import output
    from worstoff.cli.record import with_command
    from worstoff.cli.roles import Roles
    from worstoff.io.table import Table
    from worstoff.report.compare import comparison_summary

    output.check_outputs([report], [data])
    table = Table(data, dialect, [given.target])
    roles = Roles(table, given, training, groups)
    rows = roles.training_rows(table)
    table.close()
    result = wo.compare(
        rows.features,
        rows.target,
        **rows.context,
        times=rows.times,
        methods=[name.strip().lower() for each in methods or () for name in each.split(",")],
        penalties=_penalties(penalties),
        uncertainty=parse_protect(protect, True, False),
        pos_label=roles.positive,
        split=training.split,
        independent_rows=given.independent_rows,
        n_splits=splits,
        test_size=training.test_size,
        random_state=training.seed,
        verbose=not training.quiet,
        embedder=encoder_options.embedder(roles.texts, not training.quiet),
    )
    result = replace(result, record=with_command(result.record, context))
    if report:
        result.to_html(report)
        output.say_written("report", report)
    if as_json:
        print(json.dumps(result.to_dict(), indent=1))
    else:
        output.show(comparison_summary(result))


def _penalties(text: str) -> Iterator[float]:
    try:
        yield from [] if text.strip().lower() == "none" else map(float, text.split(","))
    except ValueError:
        raise InputError(f"--penalties takes numbers, as in 0.01,0.1, not {text!r}.") from None
