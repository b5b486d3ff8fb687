"""Composite spectra and Redrock templates."""
