"""Composites, templates, figures and the inspection page."""
