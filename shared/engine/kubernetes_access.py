"""Each cluster's Kubernetes API: from a kubeconfig in the settings, or else from its backend."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from shared.domain.model import Json
from shared.domain.pool.disturbance import Disturbance
from shared.domain.rollout.consent import UNDRAINED, is_accepted
from shared.engine.services import Services
from shared.kubernetes.errors import KubernetesUnavailable, NoKubeconfig
from shared.providers.client import Token
from shared.providers.errors import BackendError, Refused
from shared.providers.protocol import Cluster
from shared.settings import Broken

if TYPE_CHECKING:
    from shared.kubernetes.client import Kubernetes

KEPT_FOR = timedelta(minutes=10)  # Then the credential is fetched again, in case it was rotated.


@dataclass
class _Connection:
    client: "Kubernetes"
    kubeconfig: str | Json
    checked_at: datetime


class KubernetesAccess:
    def __init__(
        self,
        services: Services,
        kubeconfigs: Mapping[str, str | Json] | Broken,
        token: Token | None,
        transport: Callable[[Cluster], Any],
        only_reads: bool = False,
    ) -> None:
        self.only_reads = only_reads
        self._services = services
        self._broken = kubeconfigs if isinstance(kubeconfigs, Broken) else None
        given = {} if isinstance(kubeconfigs, Broken) else kubeconfigs
        self._kubeconfigs = {id.lower().rstrip("/"): config for id, config in given.items()}
        self._token = token
        self._transport = transport
        self._connections: dict[str, _Connection] = {}
        self._replaced: list[Kubernetes] = []  # A running step may still be using them.
        self._connecting: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def of(self, cluster: Cluster) -> "Kubernetes":
        """Raises `KubernetesUnavailable`."""
        key, now = cluster.id.key, self._services.clock()
        async with self._connecting[key]:
            kept = self._connections.get(key)
            if kept and now - kept.checked_at < KEPT_FOR:
                return kept.client
            try:
                kubeconfig = self._kubeconfigs.get(key) or await self._fetch(cluster)
            except KubernetesUnavailable:
                if kept is None:
                    raise
                return kept.client
            if kept and kept.kubeconfig == kubeconfig:
                kept.checked_at = now
                return kept.client
            self._connections[key] = _Connection(
                self._connect(cluster, kubeconfig), kubeconfig, now
            )
            self._replaced += [kept.client] if kept else []
            return self._connections[key].client

    async def checks(
        self,
        cluster: Cluster,
        disturbance: Disturbance,
        accept: Sequence[str],
        *,
        names_machines: bool = False,
    ) -> bool:
        """Whether such a write must pass a look at the pods, or else goes to the backend as it is.

        With no kubeconfig to be had, only what no backend drains for must, and so is blocked.
        """
        if not disturbance & ~Disturbance.UNKNOWN or is_accepted(accept, UNDRAINED):
            return False
        try:
            await self.of(cluster)
        except KubernetesUnavailable as error:
            is_undrained = names_machines or Disturbance.STOPS in disturbance
            return is_undrained or not isinstance(error, NoKubeconfig)
        return True

    async def aclose(self) -> None:
        for client in (*self._replaced, *(kept.client for kept in self._connections.values())):
            await client.aclose()

    async def _fetch(self, cluster: Cluster) -> str:
        try:
            kubeconfig = await self._services.provider_of(cluster.id).backend.kubeconfig(cluster)
        except BackendError as error:
            message = f"The backend gave no kubeconfig ({error.problem})"
            raise KubernetesUnavailable(message, refused=isinstance(error, Refused)) from error
        if kubeconfig is None and self._broken:
            message = f"The kubeconfig for {cluster.id.name} cannot be read ({self._broken})."
            raise KubernetesUnavailable(message, refused=True)
        if kubeconfig is None:
            raise NoKubeconfig(cluster.id.name)
        return kubeconfig

    def _connect(self, cluster: Cluster, kubeconfig: str | Json) -> "Kubernetes":
        # Imported here, as most invocations never reach Kubernetes.
        import yaml

        from shared.kubernetes.client import Kubernetes

        try:
            parsed = yaml.safe_load(kubeconfig) if isinstance(kubeconfig, str) else kubeconfig
        except yaml.YAMLError:  # Its message would quote the secret.
            parsed = None
        if not isinstance(parsed, dict):
            message = f"The kubeconfig for {cluster.id.name} is not a YAML or JSON document."
            raise KubernetesUnavailable(message, refused=True)
        return Kubernetes.connect(
            parsed,
            token=self._token,
            timeout=self._services.pace.call_seconds,
            transport=self._transport(cluster),
            only_reads=self.only_reads,
        )
