"""The benchmarks. Each row is a module with `Size`, whose defaults are the published sizes, and
`measure`. docs/internals/performance.md has the method."""
