"""The likelihood of comparisons under a random utility model.

JAX evaluates the noise. The sums over observations are NumPy: their shapes are ragged and differ
with every file, so compiling them would take longer than running them.
"""
