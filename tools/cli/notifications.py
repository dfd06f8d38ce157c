"""`poolwright notifications`."""

from tools.cli.commands import command, group
from tools.cli.failure import Failure
from tools.cli.session import Session
from tools.cli.terminal import counted, state, table

app = group("Check that people are told.")


@app.command()
@command
async def test(session: Session) -> None:
    """Send a sample to each endpoint in POOLWRIGHT_NOTIFY."""
    sent = (await session.api.send("POST", "/notifications/test")).body["value"]
    if not sent:
        raise Failure("POOLWRIGHT_NOTIFY names no endpoint for your clusters, so no one is told.")
    rows = [
        (e["endpoint"], e["format"], state("Passed" if e["delivered"] else "Failed"), e["message"])
        for e in sent
    ]
    session.screen.result(sent, table(("endpoint", "format", "result", "finding"), rows))
    if failed := [each["endpoint"] for each in sent if not each["delivered"]]:
        raise Failure(f"{counted(len(failed), 'endpoint')} did not take it: {', '.join(failed)}.")
