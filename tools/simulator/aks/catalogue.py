"""The read-only lists that ARM serves: versions, upgrades and VM sizes."""

from tools.simulator.aks import versions
from tools.simulator.aks.cluster import AksCluster, AksPool
from tools.simulator.sizes import LOCATION, SIZES, ZONES
from tools.simulator.syntax import numbers
from tools.simulator.wire import Json


def available_versions(cluster: AksCluster) -> Json:
    return {
        "id": f"{cluster.shown_id}/availableagentpoolversions",
        "name": "default",
        "type": f"{cluster.RESOURCE_TYPE}/availableAgentpoolVersions",
        "properties": {
            "agentPoolVersions": [
                {"kubernetesVersion": version, "default": version == cluster.version}
                for version in versions.available(cluster.versions, cluster.version)
            ]
        },
    }


def upgrade_profile(cluster: AksCluster, pool: AksPool) -> Json:
    return {
        "id": f"{cluster.shown_id}/agentPools/{pool.name}/upgradeProfiles/default",
        "name": "default",
        "type": f"{cluster.RESOURCE_TYPE}/agentPools/upgradeProfiles",
        "properties": {
            "kubernetesVersion": pool.version,
            "osType": pool.fields["osType"],
            "upgrades": [
                {"kubernetesVersion": version}
                for version in versions.available(cluster.versions, cluster.version)
                if numbers(version) > numbers(pool.version)
            ],
            "latestNodeImageVersion": cluster.latest_image(pool.fields),
            "recentlyUsedVersions": pool.recently_used,
        },
    }


def skus() -> list[Json]:
    """The region's VM sizes, after an item of another type, which a client must pass over."""
    where = {
        "locations": [LOCATION],
        "locationInfo": [{"location": LOCATION, "zones": list(ZONES)}],
        "restrictions": [],
    }
    machines = [
        {
            "resourceType": "virtualMachines",
            "name": size.name,
            "tier": "Standard",
            "capabilities": [
                {"name": "vCPUs", "value": str(size.cpu)},
                {"name": "MemoryGB", "value": str(size.memory_gib)},
                {"name": "EphemeralOSDiskSupported", "value": str(size.local_disk_gib > 0)},
                {"name": "MaxResourceVolumeMB", "value": str(size.local_disk_gib * 1024)},
                {
                    "name": "CpuArchitectureType",
                    "value": "Arm64" if size.architecture == "arm64" else "x64",
                },
            ],
            **where,
        }
        for size in SIZES.values()
    ]
    return [{"resourceType": "disks", "name": "Premium_LRS", **where}, *machines]
