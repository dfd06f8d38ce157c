"""What a change would do to the cluster's workloads, judged before anything is changed."""
