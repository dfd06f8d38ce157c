"""A drain's decisions: which nodes go next, which pods to evict, and when a batch is healthy."""
