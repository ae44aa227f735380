"""What is said of a model and of a job's results: their summary, and their HTML page."""
