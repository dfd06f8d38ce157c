"""`poolwright doctor`. The API makes the checks; what keeps a caller from it is told alike."""

from rich.text import Text

from tools.cli.commands import command
from tools.cli.documents import Json
from tools.cli.failure import Failure, NoAnswer, Refusal, SignInFailed
from tools.cli.session import Session
from tools.cli.terminal import counted, plain, state, table

SIGN_IN = "Sign-in", "Run az login in the app's tenant, and check POOLWRIGHT_AUDIENCE."
GRANT = "Grant", "Add a grant for you, or for a group of yours, to POOLWRIGHT_GRANTS."
IN_SUBNET = "If the app has a subnet, let it reach {}: see Networks in docs/operate/deploy.md."
BACKEND = (
    "Backend or store",
    "Give --cluster as a full id, and read the app's log for the cause. "
    + IN_SUBNET.format("the backend and Cosmos DB"),
)
KEYS = "Sign-in keys", "Check POOLWRIGHT_TENANT_ID. " + IN_SUBNET.format("Entra")
SETTINGS = "Settings", "Correct the function app's settings, and deploy again."
API = "API", "See that the app runs, and that POOLWRIGHT_URL names it."


@command
async def doctor(session: Session) -> None:
    """Check sign-in, grants, the backend, Kubernetes and the triggers. Changes nothing."""
    try:
        checks = await session.api.all(f"{(await session.cluster()).id}/checks")
    except (NoAnswer, Refusal, SignInFailed) as failure:
        name, fix = _at_fault(failure)
        checks = [{"name": name, "status": "Failed", "message": str(failure), "fix": fix}]
    rows = [(check["name"], state(check["status"]), _finding(check)) for check in checks]
    session.screen.result(checks, table(("check", "result", "finding"), rows))
    if failed := [check["name"] for check in checks if check["status"] == "Failed"]:
        raise Failure(f"{counted(len(failed), 'check')} failed: {', '.join(failed)}.")


def _at_fault(failure: Failure) -> tuple[str, str]:
    if isinstance(failure, Refusal):
        if failure.code in ("InvalidSetting", "SignInNotConfigured"):
            return SETTINGS
        if failure.code == "SigningKeysUnavailable":
            return KEYS
        return {401: SIGN_IN, 403: GRANT, 502: BACKEND, 503: BACKEND}.get(failure.status, API)
    return SIGN_IN if isinstance(failure, SignInFailed) else API


def _finding(check: Json) -> Text:
    fix = [Text("\nFix: ", "bold"), plain(check["fix"])] if check.get("fix") else []
    return Text.assemble(plain(check["message"]), *fix)
