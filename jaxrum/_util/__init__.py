"""Plumbing that any part of the package may import. It knows nothing of choices or runs."""
