"""The Terraform provider: a client of the public API, started by Terraform or OpenTofu."""
