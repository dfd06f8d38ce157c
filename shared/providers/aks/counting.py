"""How AKS counts a pool against quota and addresses. Pure.

Quota is counted by the machines that exist. Addresses are counted twice: by the machines that
exist, against what the subnet has free; and with every pool of the cluster at its maximum, against
the subnet's whole size. Whatever cannot be counted comes back as a sentence that says why.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from shared.domain.model import Json
from shared.domain.pool.capacity import Demand, Share, Supply
from shared.providers.aks.catalogue import Network, Usage, VmSize, quota_key
from shared.providers.aks.fields import has
from shared.providers.aks.rules import AksRules

REGIONAL, SPOT = "cores", "lowPriorityCores"
POD_CIDR, MANAGED_SUBNET = "podCidr", "managed"
ADDRESSES_OF_A_NODE_CIDR = 256
POD_BLOCK = 16
SMALLEST_MANAGED_SUBNET = 2**16 - 5
SUBNET_ID = re.compile(
    r"(/subscriptions/[\w-]+/resourceGroups/[\w.()-]*[\w()-]/providers/Microsoft\.Network"
    r"/virtualNetworks/\w[\w.-]*)/subnets/[\w.-]+",
    re.IGNORECASE,
)
UPGRADE_DEFAULTS = {"maxSurge": "10%", "maxUnavailable": "0"}


def size_name(pool: Json) -> str:
    """Empty if AKS is left to choose, or the pool mixes several."""
    properties = pool["properties"]
    return "" if has(properties, "type", "virtualmachines") else properties.get("vmSize") or ""


def is_spot(pool: Json) -> bool:
    return has(pool["properties"], "scaleSetPriority", "spot")


def upgrade_surge(share: Share) -> int:
    """The machines that AKS adds while it reimages a pool."""
    return 0 if is_spot(share.pool) else _upgrade_setting(share.pool, "maxSurge", share.count)


def upgraded_at_once(pool: Json, count: int) -> int:
    """AKS documents no pace for a Spot pool, so all of it may go together."""
    if is_spot(pool):
        return count
    return max(1, sum(_upgrade_setting(pool, name, count) for name in UPGRADE_DEFAULTS))


def _upgrade_setting(pool: Json, name: str, count: int) -> int:
    stated = (pool["properties"].get("upgradeSettings") or {}).get(name) or UPGRADE_DEFAULTS[name]
    if not (amount := re.fullmatch(r"([0-9]{1,4})(%?)", str(stated))):
        return 0
    number = int(amount[1])
    return min(count, math.ceil(count * number / 100) if amount[2] else number)


def quota_supplies(
    demand: Demand, region: str, sizes: Mapping[str, VmSize | None], quota: Mapping[str, Usage]
) -> Iterator[Supply | str]:
    def vcpus_of_a_node(pool: Json) -> dict[str, int]:
        if (size := sizes.get(size_name(pool).lower())) is None:
            return {}
        names = (SPOT,) if is_spot(pool) else (size.family, REGIONAL)
        return dict.fromkeys(map(quota_key, names), size.charged_cpus)

    def weigh(key: str, share: Share) -> int:
        return share.machines * vcpus_of_a_node(share.pool).get(key, 0)

    wanted, name = vcpus_of_a_node(demand.after.pool), size_name(demand.after.pool)[:80]
    if not wanted:
        yield f"Azure's list of sizes does not say how many vCPUs {name} has."
    for key in wanted:
        if usage := quota.get(key):
            yield Supply("Quota", usage.name, region, usage.limit - usage.used, partial(weigh, key))
        else:
            yield f"Azure does not list the quota {key or 'by family'} that {name} counts against."


@dataclass(frozen=True)
class Addressing:
    cluster_id: str
    network: Network

    @property
    def home(self) -> str:
        """The subnet of a pool that names none."""
        pools = sorted(self.network.agent_pool_profiles, key=lambda pool: pool.mode != "System")
        return pools[0].vnet_subnet_id or MANAGED_SUBNET

    @property
    def vnet(self) -> str | None:
        """All pools share it. No other is ever read, whatever a request names."""
        id = SUBNET_ID.fullmatch(self.home)
        return id[1] if id else None

    def supplies(self, demand: Demand, subnets: Mapping[str, Usage]) -> Iterator[Supply | str]:
        cidr = self.network.network_profile.pod_cidr
        for space in self._of_a_node(demand.after.pool):
            at_most = partial(self._weigh, space, lambda share: share.most)
            promised = sum(map(at_most, self._pools()))
            if space == POD_CIDR and cidr:
                free = cidr.num_addresses - promised
                yield Supply("Addresses", f"podCidr {cidr}", self.cluster_id, free, at_most)
            elif space == MANAGED_SUBNET:
                peak = promised + demand.peak(at_most) - demand.today(at_most)
                if peak > SMALLEST_MANAGED_SUBNET:
                    yield (
                        f"the cluster's pools could take {peak} addresses, which is more than a "
                        "/16 holds, and the subnet that AKS manages cannot be read."
                    )
            elif (usage := subnets.get(space)) and self.vnet:
                held = partial(self._weigh, space, lambda share: share.machines)
                yield Supply("Addresses", usage.name, self.vnet, usage.limit - promised, at_most)
                yield Supply("Addresses", usage.name, self.vnet, usage.limit - usage.used, held)
            else:
                yield f"Azure gives no size for {space[:300]} in the cluster's network."

    def _pools(self) -> Iterator[Share]:
        for profile in self.network.agent_pool_profiles:
            pool = {"properties": profile.to_json()}
            yield Share.of(pool, AksRules().size_of(pool))

    def _weigh(self, space: str, nodes: Callable[[Share], int], share: Share) -> int:
        return nodes(share) * self._of_a_node(share.pool)[space]

    def _of_a_node(self, pool: Json) -> Counter[str]:
        """By lower-case subnet id, or `POD_CIDR`."""
        properties, profile = pool["properties"], self.network.network_profile
        subnet = (properties.get("vnetSubnetID") or self.home).lower()
        plugin, taken = profile.network_plugin.lower(), Counter({subnet: 1})
        if pod_subnet := properties.get("podSubnetID"):
            is_static = has(properties, "podIPAllocationMode", "staticblock")
            blocks = math.ceil(((properties.get("maxPods") or 110) + 1) / POD_BLOCK)
            taken[pod_subnet.lower()] += POD_BLOCK * (blocks if is_static else 1)
        elif plugin == "kubenet" or (profile.network_plugin_mode or "").lower() == "overlay":
            taken[POD_CIDR] = ADDRESSES_OF_A_NODE_CIDR
        elif plugin == "azure":
            taken[subnet] += properties.get("maxPods") or 30
        return taken
