"""What Poolwright assumes of a backend, each with the probe that shows whether it holds.

The probes run in order on one scratch pool. Each waits for its operation, and then reads the
pool, which with nothing open shows what the backend has.

No source settled these, so only their probes can:

- AKS takes `If-Match` unquoted, as its docs show it; the SDK adds quotes. It also takes a pool's
  own settings back in a PUT.
  [scaling-adds-nodes]
- Today's machines still match their Nodes, and an ARO HCP node has its pool's label.
  [nodes-join-their-pool]
- Our identity's token and our ClusterRole work on the cluster, and its node webhooks allow our
  marks.
  [nodes-join-their-pool, old-revision-is-retained]
- The Cluster Service keeps the fields that a PATCH omits; its own client always sends labels and
  size.
  [omitted-sets-stay]
- It replaces labels and taints whole, and `{}` clears labels.
  [sent-sets-replace, emptied-labels-clear]
- Sending a count clears the autoscaling range, and the reverse.
  [autoscaling-turns-on, autoscaling-turns-off]
- An upgraded ARO HCP pool shows its new version.
  [upgrade-shows-version]
- Our role may list VM sizes, and the list has the members that we read.
  [size-catalogue-answers]
- AKS creates a pool from a copy of another.
  [replacement-keeps-settings]
- A cluster's admission policies allow the cordon, our notes and evictions, and `deleteMachines`
  removes the machine that we drained.
  [marks-are-allowed]
- A pool that is created and then stopped starts at its own size. We never ask AKS to create a
  stopped one.
  [start-restores-count]
- `machines` lists deallocated VMs.
  [deallocated-machines-are-listed]
- The list of VM sizes tells which ephemeral disk AKS refuses.
  [ephemeral-disk-is-refused]
- `localDNSProfile.state` follows its `mode`.
  [local-dns-state-follows-mode]
- AKS copies a pool with its snapshot, and forgets the snapshot when an upgrade leaves it out.
  [snapshot-is-left-behind]
- Our roles may read quota and a network's usage. The regional quota is named `cores`, a size's
  `family` names another, and both show a new machine by the time its pool has settled.
  [quota-follows-machines]
- AKS checks quota at `count`, not at `maxCount`.
  [max-count-needs-no-quota]
- It checks addresses at `maxCount`, with no node to spare for upgrades.
  [max-count-needs-addresses]
- One PUT may change the count and turn the autoscaler on. AKS refused that in 2019 (Azure/AKS issue
  1248).
  [one-put-scales-and-autoscales]
- `deleteMachines` works while the autoscaler runs.
  [machines-go-under-the-autoscaler]
"""

from collections.abc import Awaitable, Callable

from tools.cli import aks_assumptions
from tools.cli.dialects import AKS, Size
from tools.cli.documents import Json, leaves
from tools.cli.scratch import TAINT
from tools.cli.trial import ROLLOUT, Broken, Skipped, Trial, expect
from tools.cli.watch import succeed

LABELS = {"poolwright-first": "1", "poolwright-second": "2"}
OTHER_LABELS = {"poolwright-third": "3"}
OTHER_TAINT = "poolwright-other=true:NoSchedule"
DISK_GIB = 96  # No backend's default.
OBSERVATIONS = ("eTag", "nodeImageVersion", "status.", "virtualMachineNodesStatus")
UNKNOWN_SIZE = "UnknownMachineSize"


async def create_keeps_settings(trial: Trial) -> None:
    """A new pool shows the size, disk, labels and taints that were asked for."""
    settings = {
        "size": Size(1),
        "vm_size": trial.vm_sizes[0],
        "version": trial.versions["initial"] or trial.versions["target"],
        "os_disk_size": DISK_GIB,
        "labels": LABELS,
        "taints": [TAINT, OTHER_TAINT],
    }
    api, body = trial.session.api, trial.cluster.dialect.new_pool(**settings)
    await succeed(api, await trial.scratch.create(trial.name, body))
    trial.expect_settings(await api.get(trial.path), **settings)


async def nodes_join_their_pool(trial: Trial) -> None:
    """A Node carries its pool's label, and matches its machine."""
    await trial.expect_nodes("Ready nodes", 1, lambda found: found["joined"] and found["ready"])
    await trial.expect_nodes("instances", 1, lambda found: True)


async def scaling_adds_nodes(trial: Trial) -> None:
    """A higher count gives as many Ready nodes."""
    await trial.change(size=Size(2))
    await trial.expect_nodes("Ready nodes", 2, lambda found: found["ready"])


async def omitted_sets_stay(trial: Trial) -> None:
    """Labels and taints survive a write that leaves them out."""
    pool = await trial.change(size=Size(1))
    trial.expect_settings(pool, labels=LABELS, taints=[TAINT, OTHER_TAINT])


async def emptied_labels_clear(trial: Trial) -> None:
    """An empty set of labels removes them all."""
    await trial.change(labels={})


async def sent_sets_replace(trial: Trial) -> None:
    """Labels and taints that are sent replace the old ones, and are not merged."""
    await trial.change(labels=LABELS)
    await trial.change(labels=OTHER_LABELS, taints=[TAINT])


async def autoscaling_turns_on(trial: Trial) -> None:
    """A range takes the place of a fixed count."""
    await trial.change(size=Size(None, (1, 2)))


async def autoscaling_turns_off(trial: Trial) -> None:
    """A fixed count takes the place of a range."""
    await trial.change(size=Size(1))


async def upgrade_shows_version(trial: Trial) -> None:
    """After an upgrade the pool shows the new version, and no node is out of date."""
    if trial.versions["initial"] is None:
        raise Skipped("The backend offers no earlier minor version to start from.")
    await trial.change(version=trial.versions["target"])
    await trial.expect_nodes("up-to-date nodes", 1, lambda found: found["status"] == "UpToDate")


async def size_catalogue_answers(trial: Trial) -> None:
    """ARM tells the CPUs and memory of a VM size that no node has yet."""
    api, size = trial.session.api, trial.vm_sizes[1]
    if trial.cluster.dialect is not AKS:
        raise Skipped("Only AKS has a catalogue.")
    instances = await api.all(f"{trial.cluster.id}/instances")
    if any((found.get("machineType") or "").lower() == size.lower() for found in instances):
        raise Skipped(f"A node is a {size} already. Name another --new-vm-size.")
    plan = (await api.send("POST", f"{trial.path}/plan", AKS.body(vm_size=size))).body
    for warning in plan["warnings"]:
        if warning["code"] == UNKNOWN_SIZE:
            raise Broken(warning["message"])


async def replacement_keeps_settings(trial: Trial) -> None:
    """A copy of the pool with another VM size is accepted, and differs in nothing else."""
    dialect = trial.cluster.dialect
    trial.original = await trial.session.api.get(trial.path)
    body = dialect.body(vm_size=trial.vm_sizes[1]) | {"rollout": ROLLOUT}
    pool = await trial.send("PATCH", body=body)
    _expect_same(pool, trial.original, {dialect.paths["vm_size"]: trial.vm_sizes[1]})


async def old_revision_is_retained(trial: Trial) -> None:
    """The backend keeps our marks on the new pool, and Kubernetes our cordon on the old nodes."""
    await trial.expect_revisions("Retained", "Active")
    await trial.expect_nodes("cordoned nodes", 1, lambda found: found["cordoned"])
    pools = [pool["name"] for pool in await trial.session.api.all(trial.cluster.pools)]
    expect(
        "the listed pools", [name for name in pools if name.startswith(trial.name)], [trial.name]
    )


async def rollback_restores(trial: Trial) -> None:
    """The old pool comes back as it was, with its nodes open to pods."""
    _expect_same(await trial.send("POST", "/rollback"), trial.original, {})
    await trial.expect_revisions("Active", "Retained")
    await trial.expect_nodes("open nodes", 1, lambda i: i["ready"] and not i["cordoned"])


async def prune_removes_revision(trial: Trial) -> None:
    """A drained pool can be deleted, and its nodes go with it."""
    await trial.send("POST", "/prune")
    await trial.expect_revisions("Active")
    await trial.expect_nodes("instances", 1, lambda found: True)


async def delete_removes_pool(trial: Trial) -> None:
    """A deleted pool is not found."""
    await succeed(trial.session.api, await trial.scratch.delete(trial.name))
    if await trial.session.api.find(trial.path):
        raise Broken("The pool is still there.")
    trial.scratch.forget(trial.name)


def _expect_same(pool: Json, original: Json, but: Json) -> None:
    found, wanted = (dict(leaves(each["properties"], "properties.")) for each in (pool, original))
    for path in found | wanted:
        if not path.removeprefix("properties.").startswith(OBSERVATIONS):
            expect(path, found.get(path), (wanted | but).get(path))


PROBES: tuple[Callable[[Trial], Awaitable[None]], ...] = (
    create_keeps_settings,
    nodes_join_their_pool,
    scaling_adds_nodes,
    omitted_sets_stay,
    emptied_labels_clear,
    sent_sets_replace,
    autoscaling_turns_on,
    autoscaling_turns_off,
    upgrade_shows_version,
    size_catalogue_answers,
    replacement_keeps_settings,
    old_revision_is_retained,
    rollback_restores,
    prune_removes_revision,
    *aks_assumptions.PROBES,
    delete_removes_pool,
)
