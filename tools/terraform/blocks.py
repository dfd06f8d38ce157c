"""azurerm's nested blocks, and where an AKS pool keeps each member."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic.alias_generators import to_camel

from tools.cli.documents import Json
from tools.terraform.values import LIST, MAP, SET, part_of


@dataclass(frozen=True)
class Member:
    key: str
    type: Any
    read: Callable[[Any], Any] = lambda has: has
    write: Callable[[Any, Json], Any] = lambda value, block: value


@dataclass(frozen=True)
class Block:
    key: str
    members: dict[str, "Member | Block"]
    repeats: bool = False

    def write(self, value: Any, block: Json | None = None) -> Any:
        """What it states, as the API has it."""
        if isinstance(value, list):
            return [self.write(each) for each in value]
        written = {
            member.key: member.write(value[name], value)
            for name, member in self.members.items()
            if value[name] not in (None, "", [], {})
        }
        return {key: each for key, each in written.items() if each != {}}

    def read(self, has: Any) -> Any:
        """All that the pool has of it."""
        if isinstance(has, list):
            return [self.read(each) for each in has]
        return {
            name: None if has.get(member.key) is None else member.read(has[member.key])
            for name, member in self.members.items()
        }

    def refreshed(self, was: Any, has: Any) -> Any:
        """Only the members in `was`: one that was never stated is not Terraform's to remove."""
        if not was:
            return was
        if self.repeats:
            return (
                was if part_of(has, stated := self.write(was)) == stated else self.read(has or [])
            )
        now = dict(was)
        for name, member in self.members.items():
            value = (has or {}).get(member.key)
            if isinstance(member, Block):
                now[name] = member.refreshed(was[name], value)
            elif was[name] not in (None, ""):
                value = None if value is None else member.read(value)
                is_map = member.type == MAP and was[name]
                now[name] = value if is_map else part_of(value, was[name])
        return now


def _members(type: Any, names: str = "", **keys: str) -> dict[str, Member | Block]:
    """Each of `names` has the same name in AKS, in camel case."""
    keys = {name: to_camel(name) for name in names.split()} | keys
    return {name: Member(key, type) for name, key in keys.items()}


PORT_RANGE = ("net_ipv4_ip_local_port_range_min", "net_ipv4_ip_local_port_range_max")


def _end_of_port_range(index: int) -> Member:
    return Member(
        "netIpv4IpLocalPortRange",
        "number",
        lambda text: int(end) if (end := [*text.split(), "", ""][index]).isdecimal() else None,
        lambda value, block: " ".join(str(block[end]) for end in PORT_RANGE),
    )


SYSCTLS = """
    fs_aio_max_nr fs_file_max fs_inotify_max_user_watches fs_nr_open kernel_threads_max
    net_core_netdev_max_backlog net_core_optmem_max net_core_rmem_default net_core_rmem_max
    net_core_somaxconn net_core_wmem_default net_core_wmem_max net_ipv4_neigh_default_gc_thresh1
    net_ipv4_neigh_default_gc_thresh2 net_ipv4_neigh_default_gc_thresh3 net_ipv4_tcp_fin_timeout
    net_ipv4_tcp_keepalive_probes net_ipv4_tcp_keepalive_time net_ipv4_tcp_max_syn_backlog
    net_ipv4_tcp_max_tw_buckets net_netfilter_nf_conntrack_buckets net_netfilter_nf_conntrack_max
    vm_max_map_count vm_swappiness vm_vfs_cache_pressure
"""
KUBELET = (
    _members(SET, "allowed_unsafe_sysctls")
    | _members("bool", cpu_cfs_quota_enabled="cpuCfsQuota")
    | _members("string", "cpu_cfs_quota_period cpu_manager_policy topology_manager_policy")
    | _members(
        "number",
        "container_log_max_files image_gc_high_threshold image_gc_low_threshold",
        container_log_max_line="containerLogMaxFiles",
        container_log_max_size_mb="containerLogMaxSizeMB",
        pod_max_pid="podMaxPids",
    )
)
LINUX = (
    _members(
        "string",
        "transparent_huge_page_defrag",
        transparent_huge_page="transparentHugePageEnabled",
        transparent_huge_page_enabled="transparentHugePageEnabled",
    )
    | _members("number", swap_file_size_mb="swapFileSizeMB")
    | {
        "sysctl_config": Block(
            "sysctls",
            _members("number", SYSCTLS, net_ipv4_tcp_keepalive_intvl="netIpv4TcpkeepaliveIntvl")
            | _members("bool", "net_ipv4_tcp_tw_reuse")
            | {name: _end_of_port_range(index) for index, name in enumerate(PORT_RANGE)},
        )
    }
)
NETWORK: dict[str, Member | Block] = {
    "application_security_group_ids": Member("applicationSecurityGroups", LIST),
    "node_public_ip_tags": Member(
        "nodePublicIPTags",
        MAP,
        lambda tags: {each["ipTagType"]: each["tag"] for each in tags},
        lambda tags, block: [{"ipTagType": type, "tag": tag} for type, tag in tags.items()],
    ),
    "allowed_host_ports": Block(
        "allowedHostPorts",
        _members("number", "port_start port_end") | _members("string", "protocol"),
        repeats=True,
    ),
}
OUTBOUND_NAT = Member("disableOutboundNat", "bool", lambda off: not off, lambda on, block: not on)
BLOCKS = {
    "upgrade_settings": Block(
        "upgradeSettings",
        _members("string", "max_surge max_unavailable undrainable_node_behavior")
        | _members("number", "drain_timeout_in_minutes node_soak_duration_in_minutes"),
    ),
    "kubelet_config": Block("kubeletConfig", KUBELET),
    "linux_os_config": Block("linuxOSConfig", LINUX),
    "node_network_profile": Block("networkProfile", NETWORK),
    "windows_profile": Block("windowsProfile", {"outbound_nat_enabled": OUTBOUND_NAT}),
}
# azurerm 4 has two names for each of these.
OLDER_NAMES = ("container_log_max_line", "transparent_huge_page_enabled")
