"""What a pool's nodes look like to Kubernetes, and what a preflight says about them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from shared.domain.model import Model

# What Kubernetes allows of a label's or a taint's value, and of its key.
LABEL_NAME = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
DNS_LABEL = r"[a-z0-9]([a-z0-9-]{0,251}[a-z0-9])?"
LABEL_KEY = rf"((?=[^/]{{1,253}}/){DNS_LABEL}(\.{DNS_LABEL})*/)?{LABEL_NAME}"


@dataclass(frozen=True, slots=True)
class Taint:
    key: str
    value: str
    effect: str


@dataclass(frozen=True, slots=True)
class MachineSize:
    cpus: float
    memory_bytes: int
    architecture: str  # As in the `kubernetes.io/arch` label.
    _: KW_ONLY
    gpus: int = 0
    labels: Mapping[str, str] = field(default_factory=dict)  # That the platform gives its nodes.


@dataclass(frozen=True, slots=True)
class NodeTemplate:
    """The nodes that a pool will have, as far as its settings tell."""

    labels: Mapping[str, str]  # The pool's own and the platform's, less zone and architecture.
    taints: tuple[Taint, ...]
    zones: tuple[str, ...]  # Values of `topology.kubernetes.io/zone`; empty without zones.
    machine_type: str  # Empty for a pool that mixes several.
    size: MachineSize | None  # None when the backend's catalogue did not answer.
    max_pods: int | None
    count: int
    max_count: int  # Above `count` only when the pool autoscales.
    # Label and taint keys that the platform manages. Only one that ends in / or - is a prefix.
    platform_prefixes: tuple[str, ...] = ()
    pool_label: str = ""  # The one of its labels that tells its nodes from any other pool's.
    size_labels: tuple[str, ...] = ()  # The keys of those that go with the machine type.
    left_for_pods: Callable[[MachineSize], MachineSize] | None = field(default=None, compare=False)


ACCEPTED = "Accepted: "  # Starts the message of a blocker that consent has made a warning.


class Finding(Model):
    """A blocker or a warning. The message gives the fix."""

    code: str
    object: str
    message: str

    @property
    def is_accepted(self) -> bool:
        return self.message.startswith(ACCEPTED)

    def as_warning(self) -> str:
        return f"Warning {self.code}: {self.message}"


def first_few(findings: Sequence[Finding], most: int) -> list[Finding]:
    """If there are more, a last one says how many, and of which codes."""
    if len(findings) <= most + 1:
        return list(findings)
    rest = Counter(finding.code for finding in findings[most:])
    listed = ", ".join(f"{count} {code}" for code, count in rest.items())
    summary = Finding(
        code="NotListed", object=f"{rest.total()} more", message=f"Not listed: {listed}."
    )
    return [*findings[:most], summary]
