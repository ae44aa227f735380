"""What job files name: parsers, learners and validation."""
