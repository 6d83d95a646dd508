"""Runs laws on subjects and returns a report as data."""
