"""`poolwright console`: pages rendered here, from the public API. Start at server.py."""
