"""A table as plain data: its schema, its rows and their partitions."""
