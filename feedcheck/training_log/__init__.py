"""Writes and reads the log of `feedcheck.log`: one JSON Lines file per rank and attempt."""
