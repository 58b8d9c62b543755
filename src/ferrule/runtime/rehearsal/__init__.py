"""Runs today's code against what a run recorded, with no model and no effects."""
