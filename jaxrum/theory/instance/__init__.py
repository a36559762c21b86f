"""Min-AR and c for one given instance, over its own subsets."""
