"""`poolwright fleet pools`."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from tools.cli.commands import Direct
from tools.cli.documents import Json
from tools.cli.failure import Misuse
from tools.cli.session import Session
from tools.cli.terminal import Progress, counted, plain, span, state, table, write_csv

COLUMNS = (
    *("id", "cluster", "name", "location", "vmSize", "version", "nodeImageVersion", "count"),
    *("provisioningState", "openOperations", "retainedRevisions", "observedAt"),
)
HEADERS = "cluster", "pool", "location", "size", "version", "nodes", "state", "retained", "seen"


def _many(help: str, metavar: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Which pools")


@dataclass(frozen=True)
class Selection:
    clusters: Annotated[list[str] | None, _many("A name or id.", "NAME", "--cluster", "-c")] = None
    pool: Annotated[list[str] | None, _many("Every name takes *.", "NAME")] = None
    location: Annotated[list[str] | None, _many("A region.", "NAME")] = None
    cluster_tag: Annotated[list[str] | None, _many("A cluster's tag.", "KEY=VALUE")] = None
    pool_tag: Annotated[list[str] | None, _many("A pool's tag.", "KEY=VALUE")] = None
    property: Annotated[list[str] | None, _many("Such as vmSize=*_v3.", "PATH=VALUE")] = None
    select: Annotated[str | None, _many("A whole selector.", "JSON")] = None

    def selector(self) -> Json | None:
        properties = _pairs("--property", self.property)
        members = {
            "clusters": self.clusters,
            "pools": self.pool,
            "locations": self.location,
            "clusterTags": _pairs("--cluster-tag", self.cluster_tag),
            "poolTags": _pairs("--pool-tag", self.pool_tag),
            "properties": {path: _typed(path, text) for path, text in properties.items()},
        }
        stated = {name: value for name, value in members.items() if value}
        if self.select is not None and stated:
            raise Misuse("Give either --select or the other options that choose pools.")
        if self.select is None:
            return stated or None
        with suppress(ValueError, RecursionError):
            if isinstance(whole := json.loads(self.select), dict):
                return whole
        raise Misuse('--select takes a JSON object, such as {"pools": ["web"]}.')


async def pools(
    session: Session,
    selection: Selection,
    refresh: Annotated[bool, typer.Option("--refresh", help="Ask the backends first.")] = False,
    direct: Direct = False,
) -> None:
    """List the pools of every cluster that you may read."""
    selector, query = selection.selector(), {"$top": "1000", "refresh": str(refresh).lower()}
    path = "/pools" if selector is None else "/pools/search"
    if direct:
        await _until_all_are_read(session, path, selector)
    found = await session.api.all(path, query, search=selector)
    if session.screen.as_csv:
        write_csv(COLUMNS, ([row.get(name) for name in COLUMNS] for row in found))
    else:
        listing = table(HEADERS, map(_row, found)) if found else plain("No pools.")
        session.screen.result(found, listing)


async def _until_all_are_read(session: Session, path: str, selector: Json | None) -> None:
    """A deployment would go on reading after this command has ended."""
    progress, method = Progress(), "GET" if selector is None else "POST"
    progress.say("Reading every cluster's pools.")
    while True:
        page = (await session.api.send(method, path, selector, query={"$top": "1"})).body
        if not (left := sum(each["code"] == "NotReadYet" for each in page["warnings"])):
            return
        await progress.wait(f"{counted(left, 'cluster')} left to read.")


def _row(pool: Json) -> tuple[object, ...]:
    return (
        *(pool[name] for name in ("cluster", "name", "location", "vmSize", "version", "count")),
        state(pool["standing"]),
        pool["retainedRevisions"] or None,
        pool["observedAt"] and f"{span(pool['observedAt'])} ago",
    )


def _pairs(option: str, given: list[str] | None) -> dict[str, str]:
    pairs = [each.partition("=") for each in given or ()]
    if wrong := next((key for key, equals, _ in pairs if not (key and equals)), None):
        raise Misuse(f"{option} takes KEY=VALUE, not {wrong!r}.")
    return {key.strip(): value.strip() for key, _, value in pairs}


def _typed(path: str, text: str) -> object:
    """A whole number or a truth value, except among labels and tags, which are all text."""
    if path.lower().startswith(("nodelabels.", "tags.", "upgradesettings.max")):
        return text
    if text.isascii() and text.isdecimal() and len(text) < 10:
        return int(text)
    return {"true": True, "false": False}.get(text.lower(), text)
