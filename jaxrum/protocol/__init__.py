"""What algorithms, models and engines agree on. Each of them imports it, and not each other."""
