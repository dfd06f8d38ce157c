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
from tools.terraform import pool as pools
from tools.terraform.applying import Apply
from tools.terraform.attributes import CLUSTER_IDS, COMPUTED, OWN, SETTINGS, SIZE, TIMEOUTS
from tools.terraform.blocks import BLOCKS, Block, Member
from tools.terraform.configuration import mistakes, timeout_seconds
from tools.terraform.diagnostics import Diagnostics
from tools.terraform.hcl import AZURERM_RESOURCE
from tools.terraform.planned_state import another_pool, planned_state
from tools.terraform.planning import Planner
from tools.terraform.requests import Private
from tools.terraform.values import is_known, number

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
        response, config = pb.ValidateResourceConfig.Response(), _decoded(request.config)
        with _reporting(response, "Invalid pool") as said:
            for attribute, complaint in mistakes(config):
                said.fail(f"Invalid {attribute}", complaint, attribute)
            if config["temporary_name_for_rotation"]:
                detail = "Revisions name themselves. To allow new nodes, state rollout = {}."
                said.warn("temporary_name_for_rotation has no effect", detail)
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
            state = pools.blank_state(json.loads(request.source_state.json)["id"])
            response.target_state.CopyFrom(_encoded(state))
        return response

    async def ReadResource(self, request: Any, context: Any) -> Any:
        response = pb.ReadResource.Response(new_state=request.current_state)
        prior = _decoded(request.current_state)
        with _reporting(response, "cannot be read", prior):
            async with asyncio.timeout(timeout_seconds(prior, "read")):
                state = None
                if pool := await pools.read(self.api, *pools.split_id(prior["id"])):
                    state = pools.state_of(pool, prior)
                    pool, is_retired = await pools.with_revision(self.api, pool)
                    response.private = Private(read=pool).encoded()
                    if is_retired:
                        state["provisioning_state"] = pools.RETIRED
            response.new_state.CopyFrom(_encoded(state))
        return response

    async def PlanResourceChange(self, request: Any, context: Any) -> Any:
        prior, config = _decoded(request.prior_state), _decoded(request.config)
        planned, private = (
            config and planned_state(prior, config),
            Private.of(request.prior_private),
        )
        response = pb.PlanResourceChange.Response()
        moved = another_pool(prior, config) if prior and config else []
        response.requires_replace.extend(map(_path, moved))
        with _reporting(response, "cannot be planned", prior or planned) as said:
            planner = Planner(self.api, private, said)
            if prior is None:
                await planner.create(planned)
            elif planned is None or moved:
                await planner.destroy(prior)
            else:
                planned = await planner.update(prior, planned)
        response.planned_state.CopyFrom(_encoded(planned))
        response.planned_private = private.encoded()
        return response

    async def ApplyResourceChange(self, request: Any, context: Any) -> Any:
        # Never `request.config`, which holds what `ignore_changes` has kept out of the plan.
        prior, planned = _decoded(request.prior_state), _decoded(request.planned_state)
        response = pb.ApplyResourceChange.Response(new_state=request.prior_state)
        with _reporting(response, "cannot be applied", prior or planned) as said:
            apply = Apply(self.api, Private.of(request.planned_private), self.stop, said)
            if prior is None:
                state = await apply.create(planned)
            elif planned is None:
                state = await apply.destroy(prior)
            else:
                state = await apply.update(prior, planned)
            response.new_state.CopyFrom(_encoded(state))
            if state and apply.read and pools.state_of(apply.read, state) == state:
                response.private = Private(read=apply.read).encoded()  # For `-refresh=false`.
        return response

    async def StopProvider(self, request: Any, context: Any) -> Any:
        self.stop.set()
        return pb.StopProvider.Response()


@contextmanager
def _reporting(response: Any, summary: str, pool: Json | None = None) -> Iterator[Diagnostics]:
    said = Diagnostics(pool)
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
        *_attributes(dict.fromkeys(COMPUTED, "string"), computed=True),
        *_attributes({"name": "string"}, required=True),
        *_attributes(dict.fromkeys(CLUSTER_IDS, "string"), optional=True, computed=True),
        *_attributes(settings | SIZE, optional=True, computed=True),
        *_attributes(OWN, optional=True),
    ]
    timeouts = Block("", {step: Member(step, "string") for step in TIMEOUTS})
    blocks = [_nested(name, block) for name, block in (BLOCKS | {"timeouts": timeouts}).items()]
    return pb.Schema.Block(attributes=attributes, block_types=blocks)


def _nested(name: str, block: Block) -> Any:
    members = block.members.items()
    types = {key: each.type for key, each in members if isinstance(each, Member)}
    return pb.Schema.NestedBlock(
        type_name=name,
        nesting=pb.Schema.NestedBlock.LIST if block.repeats else pb.Schema.NestedBlock.SINGLE,
        block=pb.Schema.Block(
            attributes=_attributes(types, optional=True),
            block_types=[_nested(key, each) for key, each in members if isinstance(each, Block)],
        ),
    )
