"""The report: figures, checks and the inspection page."""
