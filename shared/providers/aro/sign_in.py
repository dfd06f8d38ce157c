"""What a 401 from the Cluster Service, or from whatever guards it, says about our settings."""

from shared.providers.client import Token
from shared.providers.client_credentials import RenewedToken
from shared.providers.errors import Unreachable

PREFIX = "POOLWRIGHT_CLUSTER_SERVICE"


def token_refused(token: Token | None) -> Unreachable:
    """It is waited out, so that an operation goes on once the setting is put right."""
    if isinstance(token, RenewedToken):
        token.forget()
        advice = f"a new one is asked for. If this lasts, check {PREFIX}_CLIENT_ID and its rights"
    else:
        advice = (
            f"it is missing, wrong or expired. Replace {PREFIX}_TOKEN, or set {PREFIX}_CLIENT_ID, "
            "_CLIENT_SECRET and _TOKEN_URL for one that is renewed"
        )
    return Unreachable("TokenRefused", f"Our token got a 401: {advice}.", status=401)
