"""`poolwright pools export`: a live pool as code."""

import json
from enum import StrEnum
from typing import Annotated

import typer

from tools.cli.commands import command
from tools.cli.dialects import Dialect
from tools.cli.documents import Json, at, merged
from tools.cli.session import Session

# The backend sets these, and a file that stated them would drift, or ask for an old image.
NOT_SETTINGS = (
    *("provisioningState", "eTag", "status", "currentOrchestratorVersion", "nodeImageVersion"),
    *("powerState", "virtualMachineNodesStatus"),
)


class Format(StrEnum):
    yaml = "yaml"
    json = "json"
    terraform = "terraform"


@command
async def export(
    session: Session,
    name: Annotated[
        str | None, typer.Argument(metavar="[POOL]", help="Without it, every pool of the cluster.")
    ] = None,
    format: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="The form of the file.")
    ] = Format.yaml,
) -> None:
    """Print pools as a file for `pools apply`, or as the blocks that hand them to Terraform."""
    import yaml

    from tools.terraform.hcl import hand_over

    cluster = await session.cluster()
    api = session.api
    pools = await api.all(cluster.pools) if name is None else [await api.get(cluster.pool(name))]
    files = [_settings(cluster.dialect, pool) for pool in pools]
    if format is Format.terraform:
        text = "\n\n".join("\n".join(hand_over(cluster, pool)) for pool in pools)
        print(json.dumps(text) if session.screen.as_json else text)
    elif format is Format.json or session.screen.as_json:
        print(json.dumps(files if name is None else files[0], indent=2))
    else:
        print(yaml.safe_dump_all(files, sort_keys=False), end="")


def _settings(dialect: Dialect, pool: Json) -> Json:
    has_no_own_count = (
        dialect.size(pool).bounds or at(pool, "properties.powerState.code") == "Stopped"
    )
    left_out = (*NOT_SETTINGS, *(("count", "replicas") if has_no_own_count else ()))
    properties = {key: value for key, value in pool["properties"].items() if key not in left_out}
    # Stated though empty, so that what someone adds later shows as drift.
    sets: Json = {"labels": {}, "taints": [], "tags": {}}
    stated = dialect.body(**{key: dialect.get(pool, key) or empty for key, empty in sets.items()})
    return merged({"name": pool["name"], "properties": properties}, stated)
