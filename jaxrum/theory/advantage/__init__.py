"""Lemma 2's advantage ratio for a noise, and the searches for Min-AR and c."""
