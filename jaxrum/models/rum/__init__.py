"""The random utility model, with independent noise: its rounds, its tallies and their means."""

from jaxrum.models.rum.random_utility import RUM, LinearRUM, break_ranks, check_one_noise

__all__ = ["RUM", "LinearRUM", "break_ranks", "check_one_noise"]
