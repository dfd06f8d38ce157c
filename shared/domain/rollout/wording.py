"""A plan in words, from the plan alone. Every client shows these, and words nothing itself."""

from shared.domain.rollout.consent import UNDRAINED
from shared.domain.rollout.plans import Plan, RemovedRevision

FATES = {
    "None": "has all of this already",
    "Create": "will be created",
    "Update": "will be updated in place",
    "Upgrade": "will be upgraded in place",
    "Replace": "will be replaced: its pods move to new nodes",
    "Rollback": "will be rolled back: its pods return to the nodes that they left",
    "Shrink": "will be shrunk: the machines that go are drained first",
    "RollingUpdate": "will have machines replaced inside the pool, each drained first",
    "Stop": "will be drained, and then stopped",
    "Retire": "will be retired: its pods move to the other pools, and a prune deletes it",
    "Prune": "will lose a retained revision, once that is proved empty",
    "Release": "will be released: each revision becomes an ordinary pool",
    "Delete": "will be deleted, with all its revisions",
}
AWAITED = "does not have this yet, but an open operation will bring it. This shares its fate."


def summary_of(plan: Plan, name: str) -> str:
    if any(operation.joins for operation in plan.pending):
        return f"{name} {AWAITED}"
    if plan.action == "None" and plan.notes:
        return f"{name} will stay as it is."
    if plan.action == "None" and plan.pending:
        return f"{name} will have all of this once its open operations have ended."
    if plan.action in ("Shrink", "RollingUpdate") and not (plan.removes.machines or plan.blockers):
        return f"{name} has no machine that has to go."
    if plan.action == "Rollback" and plan.removes.revisions:
        return f"{name} will be rolled back: its old nodes are made again, batch by batch."
    fate = FATES[plan.action]
    if any(warning.code == UNDRAINED for warning in plan.warnings):
        return f"{name} {fate}, with no drain of ours."
    return f"{name} {fate.replace('upgraded', 'downgraded') if _is_downgrade(plan) else fate}."


def question_of(plan: Plan, name: str) -> str | None:
    """None if nothing goes, no pod is moved, and it can be undone."""
    goes = what_goes(plan)
    match plan.action:
        case "Replace":
            question = f"Replace the nodes of {name}?"
        case "Rollback":
            question = (
                f"Roll {name} back{f' to revision {plan.revision}' if plan.revision else ''}?"
            )
        case "Shrink" | "RollingUpdate" if goes:
            verb = "delete" if plan.action == "Shrink" else "replace"
            question = f"Drain and {verb} {goes} of {name}?"
        case "Shrink" if not plan.reversible:  # An autoscaler may yet add some.
            question = f"Shrink {name} by any machines that are above that size at its turn?"
        case "Stop":
            question = f"Drain and stop {name}?"
        case "Retire":
            question = f"Retire {name}, and then delete {goes}?"
        case "Delete":
            question = f"Delete {name}: {goes}?"
        case "Prune":
            last = f" That is all that is left of {name}." if plan.removes.pool else ""
            question = f"Delete {_revisions(plan.removes.revisions)} of {name}?{last}"
        case "Release":
            question = f"Release {name}?"
        case _ if goes:
            question = f"Change {name}, and delete {goes} of it?"
        case "Upgrade" if not plan.reversible:
            question = f"{'Downgrade' if _is_downgrade(plan) else 'Upgrade'} {name} in place?"
        case _:
            return None
    return question if plan.reversible else f"{question} This cannot be undone."


def question_of_many(plans: list[Plan]) -> str | None:
    if not (changing := [plan for plan in plans if plan.action != "None"]):
        return None
    sentences = [f"Change {counted(len(changing), 'pool')}?"]
    if machines := sum(plan.removes.machines for plan in changing):
        sentences.append(f"That deletes {counted(machines, 'machine')}.")
    if lasting := sum(not plan.reversible for plan in changing):
        sentences.append(f"In {counted(lasting, 'pool')} not all of it can be undone.")
    return " ".join(sentences)


def what_goes(plan: Plan) -> str:
    removes = plan.removes
    if removes.pool:
        return f"the pool, with the nodes of {_revisions(removes.revisions)}"
    if removes.revisions:
        return _revisions(removes.revisions)
    return counted(removes.machines, "machine") if removes.machines else ""


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _revisions(revisions: list[RemovedRevision]) -> str:
    named = (f"revision {each.number} ({each.name or 'yet to be made'})" for each in revisions)
    return " and ".join(named)


def _is_downgrade(plan: Plan) -> bool:
    return any(warning.code == "Downgrade" for warning in plan.warnings)
