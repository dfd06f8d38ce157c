"""The real engine on a virtual clock, with faults that a seed picks.

docs/internals/reliability.md has the promises. The store is in memory, and passes the same contract
tests as Cosmos DB's and SQLite's. The poll's period is 15 s and the lease 60 s.

One seed picks the provider, a few requests for one or two small pools, and which faults are on and
how often. About half of the seeds move pods. Every thirteenth runs a fleet rollout over several
clusters instead, and approves, pauses, retries, cancels and rolls it back at random.

- Requests: create, update, scale, delete, abort, cancel, pause, resume, replacement (also with
  `keepName` or `maxSurge`), rollback, prune, release, rolling update, shrink, retire, tags,
  windows, and the same write twice. Each is sent again until it is answered.
- Stacks: three to six requests in quick succession, behind an operation that runs or has paused.
  The backend refuses some DELETEs and fails others, and ARO HCP is slow to show that an autoscaler
  has stopped.
- Workers crash, or stall for up to eight leases and then go on, on either side of any call.
- Triggers are lost, repeated and reordered.
- The store gives stale reads, within session consistency, and 412s for no reason.
- Every service has outages and loses replies. Backends and Kubernetes throttle, and gateways answer
  in their place. A backend write may also be applied and answered with a 500, or land after its
  caller has given up or lost the connection. Some backends take five minutes over each operation.
- Others edit pools, keep them busy, cordon nodes and put a pod on a retained node. The autoscaler
  adds nodes, backend operations fail, and pods never start on one VM size.
- Hazards: a volume stays attached, a pool is deleted from outside, the kubeconfig reaches another
  cluster, and the cluster is deleted and made again.
- Obstacles: unfinished work, a bare pod, two budgets on one pod, a pod that fits nowhere or returns
  to its node, a node that is not Ready or missing, and a retired pool that the cluster needs again.
- Signals: a policy's gate fails or hangs now and then, and a receiver of notifications is often
  down.

A rollout is released, or its pool deleted, only if it has lost a revision to someone else's delete
or to one that failed. Each fault that was found is also staged directly, beside the other tests of
its subject. The seeds leave out cluster tags, taints, `upgradeNodeImageVersion` and `adopt`, which
have tests of their own. That an outside edit survives our writes is tested in `tests/providers`,
not by the seeds. Workers stall everywhere but between their last check and their write. A write to
Kubernetes lands within its call or never.
"""
