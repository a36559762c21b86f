"""Running an algorithm on a model: the step rule, the driver and the result."""
