"""Reads what a pod's spec asks of a node, and what it keeps there."""

import posixpath
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache

from lightkube.utils.quantity import parse_quantity

from shared.domain.model import Json
from shared.workloads.objects import (
    HOSTNAME,
    OPERATING_SYSTEM,
    SAFE_TO_EVICT,
    HostPort,
    LocalVolume,
    Needs,
    PodTerm,
    Spread,
)
from shared.workloads.selectors import (
    ANYWHERE,
    Affinity,
    Requirement,
    Selector,
    Toleration,
    both,
    matches,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# All of a spec that `_needs` reads.
OF_POD = (
    *("nodeSelector", "os", "tolerations", "overhead", "resources", "hostNetwork"),
    *("priority", "preemptionPolicy"),
)
OF_CONTAINER = ("resources", "ports", "restartPolicy")
NOT_FILES = ("Socket", "CharDevice", "BlockDevice")


@lru_cache(maxsize=4096)
def thousandths(quantity: str) -> int:
    return int((parse_quantity(str(quantity)) or 0) * 1000)


def quantities(raw: Json | None) -> dict[str, int]:
    return {name: thousandths(quantity) for name, quantity in (raw or {}).items()}


def selector(raw: Json) -> Selector:
    """A label selector, or a term of a node selector."""
    expressions = [*(raw.get("matchExpressions") or ()), *(raw.get("matchFields") or ())]
    return (
        *(Requirement(k, "In", (v,)) for k, v in (raw.get("matchLabels") or {}).items()),
        *(Requirement(e["key"], e["operator"], tuple(e.get("values") or ())) for e in expressions),
    )


def affinity(required: Json | None) -> Affinity:
    if required is None:
        return ANYWHERE
    # An empty term matches no node.
    return tuple(filter(None, map(selector, required.get("nodeSelectorTerms") or ())))


class NeedsReader:
    """Remembers its last answer: a list has replicas side by side, and comparing is quick."""

    def __init__(self) -> None:
        self._last: tuple[object, Needs] = (None, Needs())

    def __call__(self, spec: Json, labels: Mapping[str, str]) -> Needs:
        rules = (spec.get("affinity"), spec.get("topologySpreadConstraints"))
        read = (
            list(map(spec.get, OF_POD)),
            [list(map(each.get, OF_CONTAINER)) for each in spec.get("containers") or ()],
            [list(map(each.get, OF_CONTAINER)) for each in spec.get("initContainers") or ()],
            rules,
            any(rules) and labels,
        )
        last, found = self._last
        if read != last:
            found = _needs(spec, labels)
            self._last = (read, found)
        return found


needs = NeedsReader()


def _needs(spec: Json, labels: Mapping[str, str]) -> Needs:
    wanted = dict(spec.get("nodeSelector") or {})
    if system := spec.get("os"):
        wanted.setdefault(OPERATING_SYSTEM, system["name"])
    affinities = spec.get("affinity") or {}
    required = (affinities.get("nodeAffinity") or {}).get(REQUIRED)
    tolerations = tuple(
        Toleration(
            t.get("key", ""),
            t.get("operator", "Equal"),
            t.get("value", ""),
            t.get("effect", ""),
            expires=t.get("tolerationSeconds") is not None,
        )
        for t in spec.get("tolerations") or ()
    )
    anti_affinity = _terms(affinities.get("podAntiAffinity"))
    shuns_its_kind = any(
        term.topology_key == HOSTNAME
        and term.selector is not None
        and matches(term.selector, labels)
        # Whether any other choice of namespaces holds its own is for the placement to find.
        and (term.namespace_selector == () or not (term.namespaces or term.namespace_selector))
        for term in anti_affinity
    )
    ports = tuple(dict.fromkeys(_host_ports(spec)))
    return _shared(
        Needs(
            affinity=both((selector({"matchLabels": wanted}),), affinity(required)),
            tolerations=tolerations,
            requests=tuple(sorted(_requests(spec).items())),
            one_per_node=shuns_its_kind or bool(ports),
            host_ports=ports,
            pod_affinity=_terms(affinities.get("podAffinity")),
            pod_anti_affinity=anti_affinity,
            spreads=tuple(
                _spread(constraint, labels)
                for constraint in spec.get("topologySpreadConstraints") or ()
                if constraint["whenUnsatisfiable"] == "DoNotSchedule"
            ),
            priority=spec.get("priority") or 0,
            preempts=spec.get("preemptionPolicy") != "Never",
        )
    )


def optional_selector(raw: Json | None) -> Selector | None:
    return None if raw is None else selector(raw)


def _terms(raw: Json | None) -> tuple[PodTerm, ...]:
    """The API server has already merged a term's `matchLabelKeys` into its selector."""
    return tuple(
        PodTerm(
            topology_key=term["topologyKey"],
            selector=optional_selector(term.get("labelSelector")),
            namespaces=tuple(term.get("namespaces") or ()),
            namespace_selector=optional_selector(term.get("namespaceSelector")),
        )
        for term in (raw or {}).get(REQUIRED) or ()
    )


def _spread(raw: Json, labels: Mapping[str, str]) -> Spread:
    selected = optional_selector(raw.get("labelSelector"))
    if selected is not None:  # Before 1.34 it is the scheduler that merges these.
        own = {key: labels[key] for key in raw.get("matchLabelKeys") or () if key in labels}
        selected = tuple(dict.fromkeys(selected + selector({"matchLabels": own})))
    return Spread(
        topology_key=raw["topologyKey"],
        selector=selected,
        max_skew=raw["maxSkew"],
        min_domains=raw.get("minDomains") or 1,
        honors_affinity=raw.get("nodeAffinityPolicy") != "Ignore",
        honors_taints=raw.get("nodeTaintsPolicy") == "Honor",
    )


def _host_ports(spec: Json) -> Iterator[HostPort]:
    sidecars = [c for c in spec.get("initContainers") or () if c.get("restartPolicy") == "Always"]
    # On the host's network every port is a host port, which a template need not say.
    field = "containerPort" if spec.get("hostNetwork") else "hostPort"
    for container in (*sidecars, *(spec.get("containers") or ())):
        for port in container.get("ports") or ():
            if number := port.get(field):
                address = port.get("hostIP") or ""
                protocol = port.get("protocol") or "TCP"
                yield HostPort(number, protocol, "" if address == "0.0.0.0" else address)


@lru_cache(maxsize=1024)
def _shared(needs: Needs) -> Needs:
    """The first of its equals, so that replicas take the memory of one."""
    return needs


def _requests(spec: Json) -> Counter[str]:
    """As the scheduler counts: sidecars add up, and other init containers run one at a time."""
    running = Counter({"pods": 1000})
    peak: Counter[str] = Counter()
    for container in spec.get("initContainers") or ():
        if container.get("restartPolicy") == "Always":
            running.update(_requested(container))
        else:
            peak |= running + Counter(_requested(container))
    for container in spec.get("containers") or ():
        running.update(_requested(container))
    own = quantities((spec.get("resources") or {}).get("requests"))
    total = Counter({**(running | peak), **own})  # A pod's own figure wins.
    total.update(quantities(spec.get("overhead")))
    return total


def _requested(container: Json) -> dict[str, int]:
    """A limit stands in for a missing request: a pod shows that, but its template does not."""
    resources = container.get("resources") or {}
    return quantities((resources.get("limits") or {}) | (resources.get("requests") or {}))


def local_volumes(spec: Json, annotations: Json) -> tuple[LocalVolume, ...]:
    listed = annotations.get(f"{SAFE_TO_EVICT}-local-volumes", "").replace(",", " ").split()
    found = []
    for volume in filter(_is_on_node_disk, spec.get("volumes") or ()):
        name, host = volume["name"], volume.get("hostPath")
        if written_at := tuple(dict.fromkeys(_writable_mounts(spec, name))):
            is_expendable = annotations.get(SAFE_TO_EVICT) == "true" or name in listed
            path = _clean(host["path"]) if host else None
            found.append(LocalVolume(name, written_at, path, is_expendable))
    return _shared_volumes(tuple(found))


def _is_on_node_disk(volume: Json) -> bool:
    if host := volume.get("hostPath"):
        return host.get("type") not in NOT_FILES and not host["path"].endswith(".sock")
    return "emptyDir" in volume and not (volume["emptyDir"] or {}).get("medium")


def _writable_mounts(spec: Json, volume: str) -> Iterator[str]:
    for container in (*(spec.get("initContainers") or ()), *(spec.get("containers") or ())):
        for mount in container.get("volumeMounts") or ():
            if mount["name"] == volume and not mount.get("readOnly"):
                yield _clean(mount["mountPath"])


def _clean(path: str) -> str:
    return posixpath.normpath(f"/{path.lstrip('/')}")


@lru_cache(maxsize=1024)
def _shared_volumes(volumes: tuple[LocalVolume, ...]) -> tuple[LocalVolume, ...]:
    return volumes
