"""Documents as Cosmos DB items, and commits as transactional batches."""

import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, unquote

from shared.domain.documents import Document
from shared.domain.model import Json
from shared.store.protocol import MAX_BATCH, MAX_BATCH_BYTES, D

MAX_ID_BYTES = 1023
MAX_PARTITION_BYTES = 2048

Write = tuple[str, tuple[Any, ...], Json]


def item_id(id: str) -> str:
    """An item's id is part of a URL, and may not hold `/`, `?` or `#`. `~` is our escape."""
    return quote(id, safe=":").replace("~", "%7E").replace(".", "%2E").replace("%", "~")


def document_id(item: Json) -> str:
    return unquote(item["id"].replace("~", "%"))


def is_partition(partition: str) -> bool:
    return len(partition.encode()) <= MAX_PARTITION_BYTES


def is_address(partition: str, id: str) -> bool:
    """Whether an item could be stored there."""
    return is_partition(partition) and 0 < len(item_id(id)) <= MAX_ID_BYTES


def row(item: Json) -> tuple[Json, str]:
    """The document as it was stored, and its etag."""
    return item | {"id": document_id(item)}, item["_etag"]


def load(kind: type[D], item: Json) -> D:
    return kind.load(*row(item))


def batch(puts: Sequence[Document], removes: Sequence[Document]) -> list[Write]:
    """The writes of one commit, starting with one for each put."""
    documents = [*puts, *removes]
    if len({document.partition for document in documents}) > 1:
        raise ValueError("A commit must stay within one partition.")
    if not all(is_address(document.partition, document.id) for document in documents):
        raise ValueError(
            f"An id must have 1 to {MAX_ID_BYTES} bytes, "
            f"and a partition at most {MAX_PARTITION_BYTES}."
        )
    writes = [_put(document) for document in puts]
    for document in removes:
        if document.etag is None:  # Creating it first proves that it did not exist.
            writes.append(_put(document))
        writes.append(("delete", (item_id(document.id),), {"if_match_etag": document.etag}))
    if len(writes) > MAX_BATCH:
        raise ValueError(f"A commit may hold at most {MAX_BATCH} documents.")
    if len(json.dumps(writes, separators=(",", ":"))) > MAX_BATCH_BYTES:
        raise ValueError(f"A commit may hold at most {MAX_BATCH_BYTES} bytes.")
    return writes


def _put(document: Document) -> Write:
    item = document.stored() | {"id": item_id(document.id)}
    if document.etag is None:
        return ("create", (item,), {})
    return ("replace", (item["id"], item), {"if_match_etag": document.etag})
