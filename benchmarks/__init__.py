'''Every measured figure, beside its peer and its target. Run `python -m benchmarks --help`.

To add a benchmark, write a module that lists its parts in `PARTS`, and name it in `MODULES` below.
A part takes a `Bench` and yields the rows of a table. The first line of its docstring is its title.

    from benchmarks.figures import Figure, at_most

    def sorting(bench):
        """Sorting, beside NumPy."""
        values = np.random.default_rng(0).random(bench.size(10_000_000, quick=100_000))
        ours, theirs = bench.seconds(lambda: sorted(values), lambda: np.sort(values), repeats=3)
        yield {
            "Rows": len(values),
            "NumPy, s": Figure(theirs, ".3f"),
            "Ours over it": Figure(ours / theirs, target=at_most(1.5)),
        }

    PARTS = [sorting]

A cell is text, an integer or a `Figure`. A row with other columns than the last starts a new table.
Take whatever the quick mode shrinks from `bench.size`, which labels the part as too small to settle
its targets. Without the tables or a peer, `bench.data` and `bench.peer` end the part as not run.
Libraries get one thread unless a part asks for more.
'''

MODULES = [
    "accuracy",
    "rare",
    "proxies",
    "speed",
    "interfaces",
    "responses",
    "linear",
    "games",
    "shift",
    "auditing",
    "validity",
    "monitoring",
    "impact",
    "calibration",
    "networks",
    "fams",
    "peers",
    "cluster",
]
