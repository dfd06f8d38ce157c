"""Terraform's plugin protocol, version 6: its messages to and from our plain values.

Of the library `tf` only the protocol's classes are used. Its own servicer plans neither a create
nor a destroy, has no dynamic type, and cannot be interrupted.
"""

import asyncio
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgpack
from tf.gen import tfplugin_pb2 as pb
from tf.gen.tfplugin_pb2_grpc import ProviderServicer

from tools.cli.client import Api
from tools.cli.documents import Json
from tools.cli.failure import Failure
from tools.cli.signin import Address, SignIn
from tools.terraform import planning
from tools.terraform import pool as pools
from tools.terraform.applying import Apply
from tools.terraform.attributes import BLOCKS, OWN, SETTINGS, SIZE
from tools.terraform.configuration import mistakes, timeout_seconds
from tools.terraform.diagnostics import Diagnostics
from tools.terraform.hcl import AZURERM_RESOURCE
from tools.terraform.planned_state import another_pool, planned_state
from tools.terraform.values import UNKNOWN, is_known, number

RESOURCE = "poolwright_node_pool"
THROTTLED_SECONDS = 120  # Terraform works on ten pools at once, and they share ARM's budget.


class Provider(ProviderServicer):  # type: ignore[misc]
    api: Api

    def __init__(self) -> None:
        self.stop = asyncio.Event()

    async def GetProviderSchema(self, request: Any, context: Any) -> Any:
        settings = _attributes(dict.fromkeys(("url", "audience"), "string"), optional=True)
        return pb.GetProviderSchema.Response(
            provider=pb.Schema(block=pb.Schema.Block(attributes=settings)),
            resource_schemas={RESOURCE: pb.Schema(block=_pool_block())},
            server_capabilities=pb.ServerCapabilities(plan_destroy=True, move_resource_state=True),
        )

    async def GetFunctions(self, request: Any, context: Any) -> Any:
        return pb.GetFunctions.Response()

    async def ValidateProviderConfig(self, request: Any, context: Any) -> Any:
        return pb.ValidateProviderConfig.Response()

    async def ConfigureProvider(self, request: Any, context: Any) -> Any:
        response, config = pb.ConfigureProvider.Response(), _decoded(request.config)
        with _reporting(response, "Poolwright's provider is not set up"):
            if not is_known(config):
                raise Failure("url and audience must be known when the plan is made.")
            stated = {f"POOLWRIGHT_{key.upper()}": value for key, value in config.items() if value}
            address = Address.of({**os.environ, **stated})
            self.api = Api(address, SignIn(address))
            self.api.throttled_seconds = THROTTLED_SECONDS
            self.api.reason = os.environ.get("POOLWRIGHT_REASON") or "Terraform"
        return response

    async def ValidateResourceConfig(self, request: Any, context: Any) -> Any:
        response = pb.ValidateResourceConfig.Response()
        with _reporting(response, "Invalid pool") as said:
            for attribute, complaint in mistakes(_decoded(request.config)):
                said.fail(f"Invalid {attribute}", complaint, attribute)
        return response

    async def UpgradeResourceState(self, request: Any, context: Any) -> Any:
        state = pb.DynamicValue(json=request.raw_state.json)
        return pb.UpgradeResourceState.Response(upgraded_state=state)

    async def ImportResourceState(self, request: Any, context: Any) -> Any:
        response = pb.ImportResourceState.Response()
        with _reporting(response, "Cannot import"):  # Terraform reads it next.
            state = _encoded(pools.blank_state(request.id))
            response.imported_resources.add(type_name=RESOURCE, state=state)
        return response

    async def MoveResourceState(self, request: Any, context: Any) -> Any:
        response = pb.MoveResourceState.Response()
        with _reporting(response, "Cannot move"):
            if request.source_type_name != AZURERM_RESOURCE:
                raise Failure(f"Only an {AZURERM_RESOURCE} can become a {RESOURCE}.")
            source = json.loads(request.source_state.json)
            state = pools.blank_state(source["id"]) | {"node_count": source.get("node_count")}
            response.target_state.CopyFrom(_encoded(state))
        return response

    async def ReadResource(self, request: Any, context: Any) -> Any:
        response = pb.ReadResource.Response(new_state=request.current_state)
        prior = _decoded(request.current_state)
        with _reporting(response, f"Cannot read {prior['name']}"):
            async with asyncio.timeout(timeout_seconds(prior, "read")):
                pool = await pools.read(self.api, *pools.split_id(prior["id"]))
            response.new_state.CopyFrom(_encoded(pools.state_of(pool, prior) if pool else None))
        return response

    async def PlanResourceChange(self, request: Any, context: Any) -> Any:
        prior, config = _decoded(request.prior_state), _decoded(request.config)
        planned = config and planned_state(prior, config)
        response = pb.PlanResourceChange.Response(planned_state=_encoded(planned))
        moved = another_pool(prior, config) if prior and config else []
        response.requires_replace.extend(map(_path, moved))
        with _reporting(response, "Poolwright refuses the plan") as said:
            if prior is None:
                await planning.check_create(self.api, config, said)
            elif config is None or moved:
                await planning.check_destroy(self.api, prior, said)
            elif await planning.check_update(self.api, prior, config, said):
                response.planned_state.CopyFrom(_encoded(planned | {"provisioning_state": UNKNOWN}))
        return response

    async def ApplyResourceChange(self, request: Any, context: Any) -> Any:
        prior, config = _decoded(request.prior_state), _decoded(request.config)
        response = pb.ApplyResourceChange.Response(new_state=request.prior_state)
        with _reporting(response, "The apply failed") as said:
            apply, planned = Apply(self.api, self.stop, said), _decoded(request.planned_state)
            if prior is None:
                state = await apply.create(config, planned)
            elif planned is None:
                state = await apply.destroy(prior)
            else:
                state = await apply.update(prior, config, planned)
            response.new_state.CopyFrom(_encoded(state))
        return response

    async def StopProvider(self, request: Any, context: Any) -> Any:
        self.stop.set()
        return pb.StopProvider.Response()


@contextmanager
def _reporting(response: Any, summary: str) -> Iterator[Diagnostics]:
    said = Diagnostics()
    try:
        yield said
    except (Failure, TimeoutError) as failure:
        said.fail(summary, str(failure) or "It timed out.")
    for each in said.found:
        response.diagnostics.add(
            severity=pb.Diagnostic.ERROR if each.is_error else pb.Diagnostic.WARNING,
            summary=each.summary,
            detail=each.detail,
            attribute=_path(each.attribute) if each.attribute else None,
        )


def _decoded(value: Any) -> Any:
    values = msgpack.unpackb(value.msgpack) if value.msgpack else None
    if values and "spot_max_price" in values:
        values["spot_max_price"] = number(values["spot_max_price"])
    return values


def _encoded(values: Json | None) -> Any:
    if values and isinstance(price := values["spot_max_price"], float):
        values = values | {"spot_max_price": repr(price)}  # As text, it stays the stated number.
    return pb.DynamicValue(msgpack=msgpack.packb(values))


def _path(attribute: str) -> Any:
    return pb.AttributePath(steps=[pb.AttributePath.Step(attribute_name=attribute)])


def _attributes(types: dict[str, Any], **flags: bool) -> list[Any]:
    return [
        pb.Schema.Attribute(name=name, type=json.dumps(type).encode(), **flags)
        for name, type in types.items()
    ]


def _pool_block() -> Any:
    settings = {attribute.name: attribute.type for attribute in SETTINGS}
    attributes = [
        *_attributes({"id": "string", "provisioning_state": "string"}, computed=True),
        *_attributes({"cluster_id": "string", "name": "string"}, required=True),
        *_attributes(settings | SIZE, optional=True, computed=True),
        *_attributes(OWN, optional=True),
    ]
    blocks = [
        pb.Schema.NestedBlock(
            type_name=name,
            nesting=pb.Schema.NestedBlock.SINGLE,
            block=pb.Schema.Block(attributes=_attributes(types, optional=True)),
        )
        for name, types in BLOCKS.items()
    ]
    return pb.Schema.Block(attributes=attributes, block_types=blocks)
