"""Who is asking, and what they may do."""

from dataclasses import dataclass
from typing import Literal, Protocol

Role = Literal["Reader", "Operator"]
CallerType = Literal["User", "Application", "ManagedIdentity"]


@dataclass(frozen=True, slots=True)
class Grant:
    role: Role
    scope: str  # The id of a subscription, resource group or cluster; "" is everywhere.


@dataclass(frozen=True, slots=True)
class Caller:
    id: str  # Stable, unlike the name.
    name: str
    type: CallerType
    grants: tuple[Grant, ...]
    principals: tuple[str, ...] = ()  # Its own id and its groups, by which grants are found.

    def may(self, role: Role, resource_id: str) -> bool:
        return any(
            grant.role in (role, "Operator") and contains(grant.scope, resource_id)
            for grant in self.grants
        )

    def may_read_within(self, scope: str) -> bool:
        """Whether a list at `scope` could show this caller anything."""
        return self.may("Reader", scope) or any(contains(scope, g.scope) for g in self.grants)


def contains(scope: str, resource_id: str) -> bool:
    # With the slash, a grant on `shop` does not reach `shop-2`.
    return f"{resource_id.lower()}/".startswith(f"{scope.lower().rstrip('/')}/")


class SignIn(Protocol):
    async def identify(self, authorization: str | None) -> Caller:
        """Name the sender of this `Authorization` header, or raise `Rejected`."""

    def with_current_grants(self, caller: Caller) -> Caller:
        """For work that goes on in a caller's name, long after their token has expired."""
