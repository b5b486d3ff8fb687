"""Mock DESI spectra with known answers."""
