"""Lower bounds on the rounds that any algorithm needs."""
