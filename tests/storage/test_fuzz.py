"""A damaged file is refused, or gives a model that works. It never ends in another error."""

import json
import zipfile
from pathlib import Path

import polars as pl
import pytest

import worstoff as wo
from worstoff.errors import silenced
from worstoff.models.refitting import outputs_of
from worstoff.report.model import account_of

SAMPLES = Path(__file__).parent / "version_1"
ROWS = pl.read_csv(SAMPLES / "rows.csv")
GROUPS = {"region": ["south"] * len(ROWS), "insured": ROWS["insured"]}
ODDITIES = [None, True, -1, 0, 2, 10**12, 1.5, 1e308, "", "x", "0.npy", "1.npy", [], [[]], [0], {}]
ODDITIES += [{"float": "nan"}, {"dict": {}}, {"tuple": [1]}, {"Groups": {"dict": {}}}]
TRIALS = 60


def places(value):
    """Every container in the manifest, with each of its keys. A long list counts only a little."""
    keys = (
        value if isinstance(value, dict) else range(len(value))[:2] if type(value) is list else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


def mutated(members, rng):
    members = dict(members)
    if rng.random() < 0.75:
        manifest = json.loads(members["manifest.json"])
        container, key = (found := list(places(manifest)))[rng.integers(len(found))]
        container[key] = ODDITIES[rng.integers(len(ODDITIES))]
        if rng.random() < 0.15:
            del container[key]
        return members | {"manifest.json": json.dumps(manifest)}
    name = rng.choice(list(members))
    content = bytearray(members[name])
    at = rng.integers(len(content))
    content[at : at + rng.choice([1, 1, 1, 9, 10**6])] = rng.choice(
        list(b"09-e \n=\xff\x7f"), 1
    ).tolist()
    return members | {name: bytes(content)}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("path", sorted(SAMPLES.rglob("*.model")), ids=lambda path: path.stem)
def test_seeded_mutations(path, tmp_path, rng):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    refused = 0
    for _ in range(TRIALS):
        with zipfile.ZipFile(tmp_path / "odd", "w") as archive:
            for name, content in mutated(members, rng).items():
                archive.writestr(name, content)
        try:
            with silenced():
                model = wo.load(tmp_path / "odd")
                assert len(outputs_of(model, ROWS, GROUPS)[0]) == len(ROWS)
                assert account_of(model).paragraph
        except wo.WorstoffError:
            refused += 1
    assert TRIALS / 4 < refused < TRIALS


@pytest.mark.parametrize(("member", "limit"), [("manifest.json", "256 MiB"), ("0.npy", "2 GiB")])
def test_an_oversized_file_is_refused_before_it_is_unpacked(member, limit, tmp_path):
    with zipfile.ZipFile(tmp_path / "huge", "w") as archive:
        for name in "manifest.json", "0.npy":
            archive.writestr(name, "{}")
        archive.getinfo(member).file_size = 2**31 + 1
    with pytest.raises(wo.ModelFileError, match=limit):
        wo.load(tmp_path / "huge")
