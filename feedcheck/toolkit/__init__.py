"""What contracts about streams of records are written with."""
