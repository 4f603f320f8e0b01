"""Monitoring: what changed from period to period, with one error budget for every look.

Whatever is watched becomes a *signal*: events that a row has or lacks, such as a wrong decision or
an income above the median. `scan` compares each group's rate of each event in the latest periods
with its rate in the earlier ones. `contrast` is that test, and `budget` says how much of the chance
of a false alarm each test may use. `drift` turns columns into events, and `watches` measures
the figures that are shown beside the alarms. `presence` finds groups that appear or vanish.
"""
