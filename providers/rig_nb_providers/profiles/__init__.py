"""What a model's name says about it. No other folder tests a model's name."""
