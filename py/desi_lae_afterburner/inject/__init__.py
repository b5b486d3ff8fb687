"""Mock lines in users' spectra."""
