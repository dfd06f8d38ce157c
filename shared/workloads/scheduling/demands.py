"""What a pod uses up on a node. Host ports and attached volumes are counted as resources too."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from shared.workloads.objects import Needs
from shared.workloads.placement import Place

PORT, VOLUMES = "host port ", "volumes of "
ONE = 1000  # Amounts are in thousandths.

Demand = tuple[tuple[str, int], ...]


def demand_of(needs: Needs, drivers: tuple[str, ...] = ()) -> Demand:
    """`drivers` has the CSI driver of each volume that the pod adds to its node."""
    volumes = ((VOLUMES + driver, count * ONE) for driver, count in Counter(drivers).items())
    return (*((r, n) for r, n in needs.requests if n), *dict(_ports(needs)).items(), *volumes)


def _ports(needs: Needs) -> Iterator[tuple[str, int]]:
    for port in sorted(needs.host_ports, key=lambda port: not port.address):
        name = f"{PORT}{port.number}/{port.protocol}"
        if port.address:  # It leaves the port to other addresses, but not to all at once.
            yield f"{name} on {port.address}", ONE
        yield name, 1 if port.address else ONE


def capacity(place: Place, resource: str, attach_limits: Mapping[str, Mapping[str, int]]) -> float:
    if resource.startswith(PORT):
        return ONE
    if resource.startswith(VOLUMES):
        limits = attach_limits.get(place.name, place.attach_limits)
        return limits.get(resource.removeprefix(VOLUMES), math.inf) * ONE
    return place.allocatable.get(resource, 0)
