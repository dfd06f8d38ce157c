"""Stand-ins for AKS and the Cluster Service, with their delays, refusals and throttles.

`poolwright simulate` serves both on one loopback port, with an AKS cluster `shop` and an ARO HCP
cluster `bank`. It follows their documentation and clients, and has never been compared with either
service. It shares no code with `shared/`, so that mistakes cannot cancel out. In a test:

    sim = Simulator(seconds=0)  # How long each operation takes.
    shop = sim.aks.add_cluster("shop")
    shop.add_pool("web", count=3)
    sim.inject(Fault("PUT", "agentPools/web", drop="reply"))
    async with sim.serve() as url:
        ...

On a virtual clock, pass `clock=` and call `handle` and `tick` in place of `serve`. To get:

- Work that stands still: `cluster.hold`, `release`
- Someone else's operation or edit: `cluster.occupy`, `vacate`, `edit_pool`, `add_machine`
- AKS drops a property that it does not know: `cluster.ignored`
- A failed operation: `cluster.fail_next`
- A lack of quota: `sim.aks.vcpu_quota`, `family_quota`, `quota_fails_late`; `sim.aro.vcpu_quota`
- A lack of addresses, or another network mode: `sim.aks.add_subnet`, `cluster.network`
- A size that the subscription may not use: `sim.aks.restricted`
- Bad machines: `cluster.nodes_become_ready`, `nodes_join`, `edit_machine`
- A pool snapshot, or AKS's weekly reimage: `cluster.add_snapshot`; `cluster.auto_upgrade`,
  `run_node_image_channel`
- A named step as an AKS operation's status: `pool.operation.step`
- The end of a `recoverable_error`: `cluster.recover`, `recovers_after`
- A last ARO HCP pool that will not go: `cluster.last_pool_sticks`
- Versions that are only in the fast channel group: `sim.aro.only_fast`
- Tokens that expire, from `/sso/token`: `sim.sso.clients`, `lifetime`
- Machines as Kubernetes Nodes: `add_cluster(name, nodes=...)`
- Errors, delays and cut connections: `sim.inject`, `sim.down`
- A gateway that answers in the backend's place: `Fault(foreign=ForeignReply...)`
- What was sent: `sim.calls`, `sim.writes`

From another process:

- POST `/simulator/clusters` adds one: `{"provider": "aks", "name": "shop2"}`, or `"aro"`
- POST `/simulator/faults` arms one: `{"method": "PUT", "status": 503, "times": 2}`
- DELETE `/simulator/faults` clears them
- GET `/simulator/calls` lists the latest calls

Where it guesses:

- AKS keeps every property that a PUT leaves out but `creationData`, and applies `count` even to an
  autoscaled pool. It refuses to create a stopped pool, or one that differs from its snapshot in
  version, OS or VM family. It lists deallocated machines. Its weekly reimage drops cordons. A
  cluster has no upgrade channel until a test sets one, whereas a real one has `NodeImage`.
- AKS checks quota at `count`, and addresses at `maxCount`. The prices at `/api/retail/prices` are
  made up.
- The Cluster Service answers a second create with 409. For the first 30% of an update or upgrade
  the pool still says `ready`. A failed create ends in `error` and can only be deleted; a failed
  update ends in `recoverable_error`, which takes no write and mends itself after two minutes. A
  list with no `order` comes in another order on every other page.
- Neither drains a machine before removing it, and no autoscaler runs.
"""

from tools.simulator.aks.cluster import AksCluster
from tools.simulator.aro.cluster import AroCluster
from tools.simulator.core import Call, Simulator
from tools.simulator.faults import Fault
from tools.simulator.fleet import GROUP, SUBSCRIPTION

__all__ = ["GROUP", "SUBSCRIPTION", "AksCluster", "AroCluster", "Call", "Fault", "Simulator"]
