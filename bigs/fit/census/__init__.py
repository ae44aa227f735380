"""What counts as one piece of evidence in a table: it is found once, before the first trial."""
