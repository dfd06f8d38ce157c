"""A cluster's nodes, budgets and replica counts as they were listed, then each change.

Pods are listed only by scope, when they are asked for. One watch then keeps them all current.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import NamedTuple, TypeVar

from shared.kubernetes.api import Api, Resource, together, understanding
from shared.kubernetes.errors import KubernetesUnavailable
from shared.kubernetes.resources import BUDGETS, NODES, PODS, SCALES
from shared.workloads.objects import Change, Pod, Snapshot, Watched, version_order
from shared.workloads.scopes import PodScope, scopes_holding

RECONNECT_SECONDS = 0.2
LISTS_AT_ONCE = 16
VALUES_IN_A_SELECTOR = 50

T = TypeVar("T")


class Listed(NamedTuple):
    scopes: Sequence[PodScope]
    pods: list[Pod]
    version: str


async def list_pods(api: Api, scopes: Iterable[PodScope]) -> list[Listed]:
    """Oldest first. Scopes that differ only in a label's value share a request."""
    alike: defaultdict[PodScope, list[PodScope]] = defaultdict(list)
    for scope in scopes:
        alike[scope._replace(value="")].append(scope)

    async def one(scopes: Sequence[PodScope]) -> Listed:
        namespace, label, _, node = scopes[0]
        labels = label and f"{label} in ({','.join(scope.value for scope in scopes)})"
        fields = node and f"spec.nodeName={node}"
        return Listed(scopes, *await api.list(PODS, fields, namespace=namespace, labels=labels))

    requests = [each for group in alike.values() for each in _split(group, VALUES_IN_A_SELECTOR)]
    lists = [await together(map(one, wave)) for wave in _split(requests, LISTS_AT_ONCE)]
    return sorted((each for wave in lists for each in wave), key=lambda e: version_order(e.version))


def _split(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


class Feed:
    def __init__(self, api: Api) -> None:
        self.pods: dict[str, Pod] = {}  # Those of the scopes that have been read, as last taken.
        self._api = api
        self._listed_at: dict[PodScope, str] = {}
        self._changes: list[Change] = []
        self._arrived = asyncio.Event()
        self._failure: Exception | None = None
        self._watches: list[asyncio.Task[None]] = []

    async def read(self, scopes: Iterable[PodScope]) -> list[Pod]:
        """The pods of those scopes that are new to it. `take` has their changes from then on."""
        unread = dict.fromkeys(scope for scope in scopes if scope not in self._listed_at)
        found: dict[str, Pod] = {}
        for listed in await list_pods(self._api, unread):
            if not self._listed_at:
                self.follow(PODS, listed.version)
            self._listed_at |= dict.fromkeys(listed.scopes, listed.version)
            found |= {pod.uid: pod for pod in listed.pods}
        self.pods |= found
        return list(found.values())

    def take(self) -> list[Change]:
        """The changes since the last call. Raises once any may have been missed."""
        if self._failure:
            raise self._failure
        self._arrived.clear()
        changes, self._changes = self._changes, []
        return [change for change in changes if self._admit(change)]

    async def wait(self, seconds: float) -> None:
        """Return when there is something to take, or after that long."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._arrived.wait()

    def follow(self, resource: Resource[Watched], version: str) -> None:
        self._watches.append(asyncio.create_task(self._follow(resource, version)))

    async def aclose(self) -> None:
        for watch in self._watches:
            watch.cancel()
        await asyncio.gather(*self._watches, return_exceptions=True)

    def _admit(self, change: Change) -> bool:
        """Leave out pods that nobody asked for, and events that a later list has overtaken."""
        if not isinstance(pod := change.subject, Pod):
            return True
        if change.deleted:
            return self.pods.pop(pod.uid, None) is not None
        lists = [self._listed_at[each] for each in scopes_holding(pod) if each in self._listed_at]
        is_news = all(version_order(at) < version_order(change.version) for at in lists)
        if admitted := is_news and (bool(lists) or pod.uid in self.pods):
            self.pods[pod.uid] = pod
        return admitted

    async def _follow(self, resource: Resource[Watched], version: str) -> None:
        try:
            while True:
                version = await self._read_stream(resource, version)
                await asyncio.sleep(RECONNECT_SECONDS)
        except Exception as error:  # Raised by `take`, in the task that can act on it.
            self._failure = error
            self._arrived.set()

    async def _read_stream(self, resource: Resource[Watched], version: str) -> str:
        async with aclosing(self._api.watch(resource, version)) as events:
            async for event in events:
                with understanding(f"watch {resource.plural}"):
                    kind, raw = event["type"], event["object"]
                    if kind == "ERROR":
                        raise KubernetesUnavailable(
                            f"The Kubernetes API broke off the watch of {resource.plural} "
                            f"({raw.get('code')} {raw.get('reason')})."
                        )
                    version = raw["metadata"]["resourceVersion"]
                    if kind != "BOOKMARK":
                        change = Change(resource.parse(raw), kind == "DELETED", version)
                        self._changes.append(change)
                        self._arrived.set()
        return version


@asynccontextmanager
async def watching(api: Api) -> AsyncIterator[tuple[Snapshot, Feed]]:
    async with aclosing(Feed(api)) as feed:
        # Each watch starts as soon as its list ends, before the server forgets that version.
        nodes, version = await api.list(NODES)
        feed.follow(NODES, version)
        scales = []
        for resource in SCALES:
            found, version = await api.list(resource)
            feed.follow(resource, version)
            scales += found
        budgets, version = await api.list(BUDGETS)
        feed.follow(BUDGETS, version)
        yield Snapshot(nodes, budgets=budgets, scales=scales), feed
