"""`poolwright advise`, and the fleet files that it writes."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
import yaml
from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from tools.cli.commands import Direct
from tools.cli.documents import Json
from tools.cli.failure import Failure
from tools.cli.fleet.pools import Selection
from tools.cli.session import Session
from tools.cli.terminal import Progress, counted, hanging, plain
from tools.cli.watch import finding

POOLS_PER_FILE = 400  # Their ids fit in one request.
OUR_FILE = re.compile(r"[A-Za-z]+(Retiring|Behind)-[0-9]+\.yaml")
WAVES = [{"name": "canary", "size": 1}, {"name": "rest"}]


async def advise(
    session: Session,
    selection: Selection,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Write fleet files there.")
    ] = None,
    direct: Direct = False,
) -> None:
    """List what is retiring or behind, and what a drain would hurt. It changes nothing."""
    if out:
        _require_no_earlier_files(out)
    pages = await _read_every_cluster(session, selection.selector())
    entries, screen = [entry for page in pages for entry in page["value"]], session.screen
    warnings = pages[0]["warnings"]
    screen.result(entries, *_described(entries))
    for each in warnings:
        screen.show(hanging(plain("?", "yellow"), finding(each["code"], None, each["message"])))
    pools, clusters = len({entry["id"] for entry in entries}), pages[0]["clusters"]
    said = f"Advice for {counted(pools, 'pool')}" if pools else "No advice"
    said = f"{said}, from {counted(clusters, 'cluster')}" if clusters else "No cluster was found"
    screen.say(f"{said}; {counted(len(warnings), 'warning')}.")
    for path in _write(out, entries) if out else ():
        words = ("fleet", "plan", "-f", str(path), *["--direct"] * direct)
        screen.suggest("Wrote a fleet file", session.command(*words))


async def _read_every_cluster(session: Session, selector: Json | None) -> list[Json]:
    path, query = "/advice" if selector is None else "/advice/search", {"refresh": "true"}
    progress = Progress()
    while True:
        pages = [page async for page in session.api.pages(path, query | {"$top": "1000"}, selector)]
        if all(page["complete"] for page in pages):
            return pages
        query, (every, left) = {}, (pages[0][name] for name in ("clusters", "unread"))
        await progress.wait(
            f"Read {every - left} of {counted(every, 'cluster')}." if every else "Listing clusters."
        )


def _described(entries: list[Json]) -> Iterator[RenderableType]:
    """Pools with the same advice share its heading, in the order of the most urgent."""
    groups = defaultdict[tuple[str, str | None, str], list[Json]](list)
    for entry in entries:
        groups[entry["code"], entry["due"], entry["message"]].append(entry)
    for (code, due, message), group in groups.items():
        yield hanging(plain(f"{code}{f' ({due})' if due else ''}:", "bold"), message)
        for entry in group:
            yield Padding.indent(plain(f"{_pool(entry)}{_price(entry['cost'])}"), 2)
            for each in entry["blockers"]:
                text = finding(each["code"], each["object"], each["message"])
                yield Padding.indent(hanging(plain("!", "bold red"), text), 4)
        yield Text()


def _pool(entry: Json) -> str:
    return f"{entry['cluster']}/{entry['name']}"


def _price(cost: Json | None) -> str:
    if not cost:
        return ""
    before, after = cost["hourlyBefore"], cost["hourlyAfter"]
    change = f"{before:.2f}, as now" if before == after else f"{after:.2f}, from {before:.2f}"
    return f"  {cost['currency']} an hour: {change}"


def _require_no_earlier_files(folder: Path) -> None:
    """They may have been edited, and any that were left would pass for today's."""
    try:
        names = sorted(path.name for path in folder.iterdir()) if folder.exists() else []
    except OSError as error:
        raise Failure(f"{folder}: {error.strerror}.") from None
    if earlier := next(filter(OUR_FILE.fullmatch, names), None):
        raise Failure(f"{folder} already has {earlier}. Remove those files, or name another --out.")


def _write(folder: Path, entries: list[Json]) -> list[Path]:
    files = {folder / name: text for name, text in fleet_files(entries)}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
    except OSError as error:
        raise Failure(f"{error.filename or folder}: {error.strerror}.") from None
    return list(files)


def fleet_files(entries: list[Json]) -> Iterator[tuple[str, str]]:
    """The name and text of one for each code and change."""
    groups, numbers = defaultdict[tuple[str, str], list[Json]](list), defaultdict[str, int](int)
    for entry in entries:
        if entry["change"]:
            groups[entry["code"], json.dumps(entry["change"], sort_keys=True)].append(entry)
    for (code, _), group in groups.items():
        for start in range(0, len(group), POOLS_PER_FILE):
            numbers[code] += 1
            yield f"{code}-{numbers[code]}.yaml", _fleet_file(group[start : start + POOLS_PER_FILE])


def fleet_request(entries: list[Json]) -> Json:
    """All of a fleet rollout's request but its waves."""
    change, ids = dict(entries[0]["change"] or {}), [entry["id"] for entry in entries]
    beside = {name: change.pop(name) for name in ("action", "rollout") if name in change}
    # Naming the clusters too keeps any other, which may not answer, out of the way.
    select = {"clusters": sorted({id.rsplit("/", 2)[0] for id in ids}), "pools": ids}
    return {"select": select, **({"change": change} if change else {}), **beside}


def _fleet_file(entries: list[Json]) -> str:
    # A fleet rollout's name can be used once, and the same advice may come again.
    digest = hashlib.sha256(json.dumps(entries).encode()).hexdigest()[:8]
    body = {"name": f"{entries[0]['code']}-{digest}", **fleet_request(entries), "waves": WAVES}
    notes = [
        *dict.fromkeys(entry["message"] for entry in entries),
        *(
            f"{_pool(entry)} is blocked by {codes}: mend that, or take it out of select.pools."
            for entry in entries
            if (codes := ", ".join(dict.fromkeys(each["code"] for each in entry["blockers"])))
        ),
    ]
    heading = "".join(f"# {plain(note).plain}\n" for note in notes)
    return heading + yaml.safe_dump(body, sort_keys=False, width=1000)
