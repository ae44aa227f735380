"""Tables as plain data, the trained model, its file and its exports."""
