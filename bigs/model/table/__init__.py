"""The whole model as one table, which people read, edit and load back."""
