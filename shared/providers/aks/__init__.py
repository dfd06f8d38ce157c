"""AKS agent pools, through ARM.

What we rely on, with where it was read:

- `Azure-AsyncOperation` is a long signed URL under the subscription's `locations/`, with its own
  `api-version`. `deleteMachines` sends it too.
  [Recording]
- A running operation shows `InProgress`, or a step such as `ReconcilingAddons`. Each new status
  counts as progress.
  [Recording; test_aks_create_autoscaler_then_update_vms_pool.yaml]
- A stopped pool shows `count: 0`. A start brings the old count back, though its PUT says 0.
  [test_aks_nodepool_stop_and_start.yaml]
- `count` leaves out deallocated VMs, whose Nodes stay, NotReady. A machine shows no power state.
  [Docs, scale-down-mode.md; test_aks_nodepool_scale_down_mode.yaml; SDK]
- Which changes reimage every node.
  [Docs, node-disruption-policy.md, enable-fips-nodes.md, upgrade-os-version.md,
  node-pool-snapshot.md, manage-ssh-node-access.md]
- AKS chooses an ephemeral OS disk where one fits, and refuses one that does not.
  [Docs, concepts-storage.md]
- A snapshot fixes the image, the version, the OS and the VM family.
  [Docs, node-pool-snapshot.md]
- A static egress gateway, and each of several load balancers, knows a pool by its name.
  [Docs, configure-static-egress-gateway.md, use-multiple-standard-load-balancer.md]
- The `NodeImage` channel, a new cluster's default, reimages every pool weekly.
  [Docs, auto-upgrade-node-os-image.md]
- A list of even two pools can carry a `nextLink`.
  [Recording]
- The eTag is a bare GUID. A stale `If-Match`, or `If-None-Match: *` on an existing pool, gives 412.
  Deleting a missing pool gives 204.
  [Docs, use-etags.md]
- Which of a pool's properties are read-only, and that sending `nodeImageVersion` asks for a
  rollback.
  [SDK, models/_models.py]
- The members of the upgrade profile, the available versions and a machine.
  [SDK, models/_models.py]
- Labels or tags that are sent replace the set.
  [Docs, use-labels.md, use-tags.md]
- A machine has its node's name. `deleteMachines` takes those names, and does not drain.
  [Docs, node-access.md, delete-node-pool.md; Recording]
- A machine's `resourceId` is its scale set VM. A Node's `providerID` is that id after `azure://`.
  [Docs, node-access.md as of December 2023; kubernetes/autoscaler issue 756]
- Nodes carry their pool's name and image version as labels.
  [Docs, use-labels.md]
- `os-sku` is a Linux's family, and `os-sku-requested` the exact SKU. GPU nodes also have a bare
  `accelerator`.
  [Docs, use-labels.md, use-nvidia-gpu.md; Azure/karpenter-provider-azure pull request 1365]
- How much CPU and memory a node keeps from pods.
  [Docs, node-resource-reservations.md]
- The zones `["auto"]` mean up to three real ones.
  [Docs, configure-automatic-zone-placement.md]
- A node in no zone has an empty disk zone label, and ZRS disks attach there.
  [kubernetes-sigs/azuredisk-csi-driver, deploy/example/topology/README.md]
- AKS's own `cilium-operator` tolerates the cordon.
  [Azure/AKS issue 5711]
- The default `type` may be `VirtualMachines`, so a create always states one.
  [Azure/AKS pull request 5153]
- `abort` gives 409 once the operation has ended.
  [Docs, manage-abort-operations.md]
- Per subscription: 60 calls and 1 more a second, or 200 and 2 for operation status. Then 429 with
  `Retry-After`.
  [Docs, quotas-skus-regions.md]
- The audience of a token for a cluster's API server.
  [Docs, kubelogin-authentication.md]
- A POST with no body has no `Content-Type`.
  [azure-core 1.41.0, pipeline/transport/_aiohttp.py]
- Every `Microsoft.ContainerService` action in our roles exists.
  [MicrosoftDocs/azure-docs, articles/role-based-access-control/permissions/containers.md]
- Deallocated VMs count against quota.
  [MicrosoftDocs/azure-compute-docs, articles/virtual-machines/quotas.md]
- The members of a VM size, a quota and a subnet's usage.
  [azure-mgmt-compute 39.1.0, azure-mgmt-network 33.2.0]
- The addresses that a node takes in each network mode.
  [Docs, concepts-network-ip-address-planning.md, concepts-network-azure-cni-pod-subnet.md]
- AKS counts every autoscaled pool's addresses at `maxCount`.
  [Its error, in Azure/AKS-Construction issue 701]
- The rights to use a subnet, a public IP prefix and a placement group.
  [Docs, aks-service-permissions.md]

"Docs" is `articles/aks/` in MicrosoftDocs/azure-aks-docs. "SDK" is azure-mgmt-containerservice
41.9.0. "Recording" is real traffic of September 2024, in Azure/azure-cli:
`src/azure-cli/azure/cli/command_modules/acs/tests/latest/recordings/test_aks_nodepool_delete_machines.yaml`.
The other recordings are beside it.
"""

from shared.providers.aks.arm_client import ArmClient
from shared.providers.aks.backend import AksBackend
from shared.providers.aks.catalogue import Catalogue
from shared.providers.aks.checks import AksChecks
from shared.providers.aks.forecast import Forecaster
from shared.providers.aks.machine_lists import MachineLists
from shared.providers.aks.rules import AksRules
from shared.providers.aks.schema import SURFACE
from shared.providers.client import Endpoint
from shared.providers.pacer import Pacer
from shared.providers.prices import Prices
from shared.providers.protocol import Provider
from shared.providers.readings import Readings
from shared.store.protocol import Store


def provider(
    endpoint: Endpoint, pacer: Pacer, store: Store, readings: Readings, prices: Prices | None
) -> Provider:
    arm = ArmClient(endpoint, pacer)
    catalogue = Catalogue(arm, readings)
    backend = AksBackend(arm, MachineLists(arm, store), catalogue)
    checks = AksChecks(backend, Forecaster(backend, catalogue, prices))
    return Provider(SURFACE, AksRules(), backend, checks)
