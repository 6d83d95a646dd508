"""The log that `feedcheck.log` writes: a file of JSON lines for each life of each rank."""
