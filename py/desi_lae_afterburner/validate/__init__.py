"""How well a model does on spectra whose answers are known."""
