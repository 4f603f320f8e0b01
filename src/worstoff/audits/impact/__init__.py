"""Adverse impact: who gets the favourable decision, which needs no outcomes.

Each group's rate of that decision is set against a reference group's. `rates` measures the groups,
`ratios` compares them, and `tables` holds the result. `controls` adjusts for other columns,
`proxies` serves groups that are known only as probabilities, and `scores` looks at other cut-offs.
"""
