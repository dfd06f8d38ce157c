"""The work queue, the event topic and the archive.

What we rely on, with where it was read:

- A message holds 256 KB and its id 128 characters. We send at most 100 at once.
  [includes/service-bus-quotas-table.md]
- The Standard tier drops a repeated message id within the window, and reports success.
  [articles/service-bus-messaging/duplicate-detection.md]

Paths are in MicrosoftDocs/azure-docs.
"""
