"""Training, calibration and validation of models."""
