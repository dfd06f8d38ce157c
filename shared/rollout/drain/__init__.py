"""The one drain: its turn in the cluster, its step, and the loop that acts on Kubernetes."""
