"""The columns that hold a model's outputs, and the options that say what its decisions mean."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from typer import Option

from worstoff.cli.options import Columns, RowOptions, column_option, columns_option
from worstoff.errors import InputError

if TYPE_CHECKING:
    from worstoff.io.table import Table


@dataclass(frozen=True)
class OutputOptions:
    """Of a model that is known only by its columns, and of another to set beside it."""

    score: str | None = column_option("Or any model's score for the positive label.")
    threshold: float | None = Option(
        None, help="Scores from this up are predicted positive; 0.5 by default."
    )
    score_label: str | None = Option(
        None, metavar="LABEL", help="The label that higher scores point to, if not the positive."
    )
    prediction: str | None = column_option("Or any model's predictions.")
    baseline_score: str | None = column_option("Another model's score, to compare with.")
    baseline_prediction: str | None = column_option("Another model's predictions.")

    def __post_init__(self) -> None:
        is_cut = any(score and not prediction for score, prediction in self.pairs.values())
        if self.threshold is not None and not is_cut:
            raise InputError("--threshold turns --score into decisions, so it needs --score alone.")
        if self.score_label is not None and not (self.score or self.baseline_score):
            raise InputError("--score-label says which way --score runs, so it needs --score.")

    @property
    def pairs(self) -> dict[str, tuple[str | None, str | None]]:
        """The score's and the prediction's columns, by how their arguments' names begin."""
        baseline = self.baseline_score, self.baseline_prediction
        return {"y": (self.score, self.prediction), "baseline": baseline}

    @property
    def baseline_name(self) -> str | None:
        column = self.baseline_prediction or self.baseline_score
        return column and f"the column {column}"

    def read(self, table: "Table", words: list[Any] | None) -> dict[str, Any]:
        """By argument of `audit`. Decisions are spelt as the `words` are, if those are known."""
        outputs = {}
        for name, (score, prediction) in self.pairs.items():
            if prediction is not None:
                outputs[f"{name}_pred"] = table.labels(prediction, words)
            if score is not None:
                outputs[f"{name}_score"] = table.numbers(score)
        return outputs

    def check_scores(
        self, table: "Table", target: str | None, classes: list[Any], task: str
    ) -> None:
        from worstoff.data.labels import is_regression_task

        for score, prediction in self.pairs.values():
            if score is None:
                continue
            if is_regression_task(task, classes):
                if self.threshold is not None:
                    raise InputError(
                        f"--threshold needs two classes, but {target!r} is a quantity."
                    )
            elif len(classes) > 2:
                raise InputError(
                    f"--score needs two classes, but {target!r} has {len(classes)}. Use "
                    f"--prediction, or --task regression."
                )
            elif self.threshold is None and prediction is None:
                _check_probabilities(score, table.numbers(score))


def _check_probabilities(name: str, scores: Any) -> None:
    if not scores.is_between(0, 1).all():
        raise InputError(
            f"{name!r} runs from {scores.min():g} to {scores.max():g}, so it is not a "
            f"probability. Set --threshold to the least score that counts as positive."
        )


@dataclass(frozen=True)
class ImpactOptions:
    favorable: str | None = Option(
        None, metavar="LABEL", help="The decision that is good for the person. It adds the impact."
    )
    favorable_outcome: str | None = Option(
        None, metavar="LABEL", help="The outcome that it predicts, if that has another name."
    )
    reference: list[str] | None = Option(
        None,
        metavar="COLUMN=VALUE",
        help="The group that impact ratios are against. By default, the one favoured most.",
    )
    controls: Columns = columns_option("Also give impact ratios that allow for these columns.")
    categories: Columns = columns_option("Controls that are codes, not numbers.")
    group_probabilities: Columns = columns_option(
        "A column of probabilities for each group. --groups may give the true ones where known."
    )
    preset: Literal["nyc-ll144"] | None = Option(
        None, help="The tables of a bias audit under New York City's Local Law 144."
    )

    def read_controls(self, table: "Table", others: list[str | None]) -> dict[str, Any]:
        """`others` are the outputs and the outcome, which would explain any disparity away."""
        names = table.names(self.controls)
        if taken := [name for name in table.names([*filter(None, others)]) if name in names]:
            raise InputError(f"{taken[0]!r} is being audited, so it cannot be among --controls.")
        if not set(codes := table.names(self.categories)) <= set(names):
            raise InputError("--categories says which of --controls are codes. Name them in both.")
        return (
            {"controls": table.new_features(names, codes, "pass --categories with")}
            if names
            else {}
        )


def read_reference(table: "Table", arguments: list[str] | None, groups: Columns) -> Any:
    """From `race=white,sex=male`, or `white` alone. A value may itself hold = or a comma."""
    from worstoff.data.columns import look
    from worstoff.io.table import matching

    columns = {look(name): name for name in table.names(groups)}

    def spelt(text: str, names: list[str]) -> Any:
        found = (column for name in names if (column := table.literal(name)) is not None)
        values = [each for column in found for each in column.unique().drop_nulls()]
        return matching(text, values, default=text)

    found: dict[str, Any] = {}
    for argument in arguments or []:
        pairs = [each.partition("=") for each in argument.split(",")]
        if not all(sign and look(name) in columns for name, sign, _ in pairs):
            pairs = [argument.partition("=")]
        for name, sign, text in pairs:
            if sign and look(name) in columns:
                column = columns[look(name)]
                if column in found:
                    raise InputError(f"--reference names {column!r} twice.")
                found[column] = spelt(text.strip(), [column])
            elif sign and name.isidentifier() and spelt(argument, [*columns.values()]) is argument:
                found[name] = text  # The audit says that it is no group column.
            elif len(arguments or []) == 1:
                return spelt(argument, [*columns.values()])
            else:
                raise InputError(f"Write each --reference as COLUMN=VALUE, not {argument!r}.")
    return found or None


def words_of_decisions(
    table: "Table", outputs: OutputOptions, impact: ImpactOptions, classes: list[Any], task: str
) -> list[Any] | None:
    """The outcomes' two labels, unless the decisions have others. None leaves them as they are."""
    from worstoff.io.table import matching

    if task == "regression" or len(classes) > 2:
        return None
    is_outcome = impact.favorable is None or matching(impact.favorable, classes, None) is not None
    if len(classes) == 2 and is_outcome and impact.favorable_outcome is None:
        return classes
    if outputs.prediction is None or impact.favorable is None:
        return None
    others = [outputs.baseline_prediction] if outputs.baseline_prediction else []
    words = table.classes(outputs.prediction)
    # One of two models may have made only one kind of decision.
    return words + [
        each
        for name in others
        if len(words) == 1
        for each in table.classes(name)
        if matching(each, words, None) is None
    ]


def named_labels(
    given: RowOptions,
    outputs: OutputOptions,
    impact: ImpactOptions,
    classes: list[Any],
    decisions: list[Any],
    notes: dict[str, Any],
) -> dict[str, Any]:
    """As the table spells them. With neither outcomes nor decisions, any name will do."""
    from worstoff.io.table import find_label, matching

    def label(text: str | None, among: list[Any], flag: str) -> Any:
        if text is not None and len(among) < 2:
            return matching(text, [*among, 0, 1, *filter(None, [impact.favorable])], default=text)
        return find_label(text, among, flag)

    known, scored = classes or decisions, outputs.score_label
    if (
        impact.favorable_outcome
        and scored == impact.favorable
        and matching(scored, classes, None) is None
    ):
        scored = impact.favorable_outcome
    found = {
        "pos_label": label(given.positive, known, "--positive"),
        "favorable_label": label(impact.favorable, decisions, "--favorable"),
        "favorable_outcome": label(impact.favorable_outcome, classes, "--favorable-outcome"),
        "score_label": label(scored, known, "--score-label"),
    }
    noted = {
        "pos_label": notes.get("positive_label"),
        "favorable_label": notes.get("favorable_label"),
    }
    return {name: noted.get(name) if each is None else each for name, each in found.items()}
