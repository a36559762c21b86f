"""Integrals over a noise, for models and theory."""
