"""Reads a cluster, marks its nodes and evicts its pods.

What we rely on, with where it was read:

- An eviction gets 429 from a closed budget or a rate limit, and 500 when two budgets select the
  pod.
  [kubernetes/website, content/en/docs/concepts/scheduling-eviction/api-eviction.md]
"""
