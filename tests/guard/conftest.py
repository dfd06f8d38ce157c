from tests.gates.conftest import endpoints  # noqa: F401
