"""Many pools at once: the inventory, and fleet rollouts."""
