"""The most of each thing that is accepted. More is likelier a wrong column than a real need."""

from worstoff.errors import InputError

MOST_CLASSES = 1_000
_CEILINGS = {
    "classes": (
        MOST_CLASSES,
        "Check that it is the right column, and not an identifier or a quantity.",
    ),
    "groups": (1_000_000, "Bin any group column that is a quantity, and leave out identifiers."),
    "distinct values": (
        1_000_000,
        "On a cluster, leave out identifiers and free text, and bin a quantity that is a group.",
    ),
    "columns": (2_000_000, "Check that each case is a row."),
}


def check_count(argument: str, count: int, things: str) -> None:
    most, remedy = _CEILINGS[things]
    if count > most:
        raise InputError(f"{argument} has {count:,} {things}, and the limit is {most:,}. {remedy}")
