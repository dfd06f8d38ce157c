"""`poolwright fleet`."""
