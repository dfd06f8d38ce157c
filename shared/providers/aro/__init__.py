"""ARO HCP node pools, through the OCM Cluster Service."""

from shared.providers.aro.backend import AroBackend
from shared.providers.aro.checks import AroChecks
from shared.providers.aro.errors import error_of, is_own_error
from shared.providers.aro.rules import AroRules
from shared.providers.aro.schema import SURFACE
from shared.providers.aro.sign_in import token_refused
from shared.providers.client import Client, Endpoint, Reply
from shared.providers.errors import BackendError
from shared.providers.protocol import Provider


def provider(endpoint: Endpoint) -> Provider:
    def sort(reply: Reply) -> BackendError:
        return token_refused(endpoint.token) if reply.status == 401 else error_of(reply)

    backend = AroBackend(Client(endpoint, sort, is_own_error))
    return Provider(SURFACE, AroRules(), backend, AroChecks(backend))
