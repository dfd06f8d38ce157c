"""The shrink: chosen machines of a pool are drained, and then deleted."""
