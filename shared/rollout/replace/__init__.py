"""Replacement and rollback: the pods move from one revision to another."""
