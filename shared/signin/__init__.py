"""Sign-in with Microsoft Entra ID: who a bearer token names, and what they were granted.

What we rely on, with where it was read:

- `aud` is the client id, or in version 1 also the URI. The client is `azp` or `appid`. Only a
  user's token has `scp`. Over 200 groups give `_claim_names` instead of `groups`.
  [MicrosoftDocs/entra-docs, docs/identity-platform/access-token-claims-reference.md]
"""
