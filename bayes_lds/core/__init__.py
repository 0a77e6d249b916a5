"""What every model and verb shares: the data, the model and fit interfaces, and predictions."""
