"""The real kube-scheduler judges what `plan` says of seeded clusters.

See docs/internals/reliability.md.
"""
