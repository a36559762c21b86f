from .definition import Study as Study
from .folder import read_curves as read_curves
from .folder import read_summary as read_summary
