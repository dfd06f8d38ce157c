"""The rolling update: a pool's machines are replaced a few at a time."""
