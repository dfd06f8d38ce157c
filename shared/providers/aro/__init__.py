"""ARO HCP node pools, through the OCM Cluster Service."""

from shared.providers.aro.backend import AroBackend
from shared.providers.aro.errors import error_of, is_own_error
from shared.providers.aro.rules import AroRules
from shared.providers.aro.schema import SURFACE
from shared.providers.client import Client, Endpoint
from shared.providers.protocol import Provider


def provider(endpoint: Endpoint) -> Provider:
    return Provider(SURFACE, AroRules(), AroBackend(Client(endpoint, error_of, is_own_error)))
