"""The runner, which tests laws on subjects and returns a report as data."""
