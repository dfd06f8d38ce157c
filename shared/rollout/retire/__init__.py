"""The retirement: a whole pool is drained to the others, and retained until its prune."""
