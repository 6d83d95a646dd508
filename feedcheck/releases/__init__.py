"""Runs laws against other releases of a package, without changing the user's environment."""
