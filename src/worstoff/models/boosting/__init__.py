"""Robust boosting: LightGBM, with an adversary that reweights the rows before each tree."""
