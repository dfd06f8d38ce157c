"""ARO HCP node pools, through the OCM Cluster Service.

What we rely on, with where it was read:

- The names of the fields of a pool, its status and an upgrade policy.
  [Spec]
- Pages start at 1, and end at `total` or with an empty page.
  [Spec; internal/ocm/iterators.go]
- The body that creates a pool, and the form of a version's id.
  [internal/ocm/convert.go, internal/ocm/client.go]
- A PATCH has `replicas` or `autoscaling`, never both.
  [Spec; internal/ocm/node_pool_update_dispatch_config.go]
- The words of a 400 that means "busy".
  [backend/pkg/controllers/nodepool/update/node_pool_cluster_service_update_dispatch_controller.go]
- Only a `ready` pool takes an update.
  [The test beside that controller]
- Changed labels and taints reach new nodes only.
  [test/e2e/nodepool_labels_taints.go]
- A pool's `id` need not be its `resource_name`.
  [cluster-service/cluster-creation.md]
- The frontend, which we bypass, is what keeps the last pool and refuses versions below 4.20.8.
  [internal/admission/admit_nodepool.go, internal/validation/validate_nodepools.go]
- Clusters, pools and versions can be listed in an `order`; upgrade policies cannot.
  [Spec]
- A client signs in by the client credentials grant, with Basic authentication.
  [openshift-online/ocm-sdk-go, authentication/transport_wrapper.go]
- An upgrade is a policy that names the bare version.
  [backend/pkg/controllers/nodepool/version/trigger_node_pool_upgrade_controller.go]
- A pool embeds its status. Its `replicas` changes at once, and `current_replicas` follows the
  nodes.
  [Incident]
- A policy that overlaps a PATCH can undo it, so we send the policy only when the pool has settled.
  [Incident]

Its server's code was not read. "Spec" is `openapi/aro_hcp/v1alpha1/openapi.json` in
openshift-online/ocm-api-model. Other paths are in its client, Azure/ARO-HCP, where "Incident" is
`tooling/hcpctl/pkg/agent/prompts/exemplars/clusters-service-worker-race-condition.md`.
"""

from shared.providers.aro.backend import AroBackend
from shared.providers.aro.checks import AroChecks
from shared.providers.aro.errors import error_of, is_own_error
from shared.providers.aro.rules import AroRules
from shared.providers.aro.schema import SURFACE
from shared.providers.aro.sign_in import token_refused
from shared.providers.client import Client, Endpoint, Reply
from shared.providers.errors import BackendError
from shared.providers.protocol import Provider


def provider(endpoint: Endpoint) -> Provider:
    def sort(reply: Reply) -> BackendError:
        return token_refused(endpoint.token) if reply.status == 401 else error_of(reply)

    backend = AroBackend(Client(endpoint, sort, is_own_error))
    return Provider(SURFACE, AroRules(), backend, AroChecks(backend))
