"""Where documents live: the `Store` protocol and its adapters.

What we rely on, with where it was read:

- A batch holds 100 operations and 2 MB, an id 1,023 bytes and a partition key 2,048. Numbers are
  doubles.
  [articles/cosmos-db/concepts-limits.md]
- An index may exclude `/*` and list scalars. Each `ORDER BY` of several fields needs a composite
  index of just those.
  [articles/cosmos-db/index-policy.md]
- With a default TTL of -1, only an item with a positive `ttl` expires, and queries omit it from
  then on. `ttl` may not be null.
  [articles/cosmos-db/nosql/time-to-live.md]

Paths are in MicrosoftDocs/azure-docs.
"""
