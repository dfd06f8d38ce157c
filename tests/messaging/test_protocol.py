import subprocess
import sys

import pytest

from shared.messaging.protocol import decode_work
from tests.support.programs import ROOT


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\xff",
        b"[]",
        b'{"partition": "p"}',
        b'{"partition": 1, "operation": "o"}',
        b"[" * 10**5,
    ],
    ids=["empty", "not text", "a list", "no operation", "a number", "nested"],
)
def test_a_body_that_names_no_operation_can_never_be_handled(body):
    with pytest.raises(ValueError, match=r"."):
        decode_work(body)


def test_making_the_adapters_imports_no_sdk():
    program = """
import sys
from shared.settings.azure import AzureSettings
from shared.messaging.blob import BlobArchive
from shared.messaging.service_bus import ServiceBusQueue, ServiceBusTopic

for adapter in BlobArchive, ServiceBusQueue, ServiceBusTopic:
    adapter(AzureSettings(), None)
print([name for name in sys.modules if name.startswith("azure.")])
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True) == "[]\n"
