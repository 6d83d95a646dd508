"""Running against other releases of a package, without changing the environment."""
