"""Judging the log of a real run, with no second run to compare it with."""
