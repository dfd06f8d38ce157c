"""Every fixed value that a document may hold, and where: `operation.goal.do=remove`.

No set of scenes shows them all, and a document with one that was since renamed would not open.
"""

from shared.domain import coordination
from shared.domain.fleet import rollout as fleet
from shared.domain.fleet.advice import AdviceRefresh, ClusterAdvice
from shared.domain.fleet.inventory import InventoryRefresh
from shared.domain.notifications import Notification, Receiver
from shared.domain.operation.document import Operation
from shared.domain.pool.records import ClusterRecord, PoolRecord

KINDS = (
    Operation,
    ClusterRecord,
    PoolRecord,
    coordination.ReadBudget,
    coordination.MachineList,
    coordination.Pulse,
    coordination.DrainTurn,
    *(fleet.FleetRollout, fleet.FleetOrder, fleet.TargetPage, fleet.FleetTarget, fleet.TargetStart),
    *(InventoryRefresh, Notification, Receiver, ClusterAdvice, AdviceRefresh),
)


def stored_words():
    schemas = {kind.TYPE: kind.model_json_schema() for kind in KINDS}
    return {
        word
        for name, schema in schemas.items()
        for word in _words(schema, name, schema.get("$defs", {}))
    }


def _words(schema, where, definitions):
    if "$ref" in schema:
        rest = dict(definitions)  # A `Problem` holds more of its kind.
        yield from _words(rest.pop(schema["$ref"].rpartition("/")[2], {}), where, rest)
    for value in [schema["const"]] if "const" in schema else schema.get("enum", ()):
        yield f"{where}={value}"
    for name, member in schema.get("properties", {}).items():
        yield from _words(member, f"{where}.{name}", definitions)
    entries = (schema.get("items"), schema.get("additionalProperties"))
    for part in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *entries):
        if isinstance(part, dict):
            yield from _words(part, where, definitions)
