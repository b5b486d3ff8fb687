"""What a model is: its specification and its networks."""
