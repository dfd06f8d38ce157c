"""Faults to plant in the safety checks, which show that the tests can fail."""
