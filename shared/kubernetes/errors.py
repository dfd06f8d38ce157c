"""The errors of this package."""


class KubernetesUnavailable(Exception):
    """The API cannot be used now. The text is one sentence for a person, and holds no secret."""

    def __init__(self, message: str, *, refused: bool = False) -> None:
        super().__init__(message)
        self.refused = refused  # Access or its settings are at fault, so waiting will not help.


class WrongCluster(KubernetesUnavailable):
    """The API answers, but it is another cluster's."""


class NoKubeconfig(KubernetesUnavailable):
    """None is configured, and the backend offers none. Never an API that is down or refuses us."""

    def __init__(self, cluster: str) -> None:
        message = f"There is no kubeconfig for {cluster} in POOLWRIGHT_KUBECONFIGS."
        super().__init__(message, refused=True)


class MissingRights(KubernetesUnavailable):
    def __init__(self, rights: list[str]) -> None:
        super().__init__(f"Poolwright may not {', '.join(rights)}.", refused=True)
