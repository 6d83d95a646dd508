"""A correct implementation for each contract, written to be read and copied."""
