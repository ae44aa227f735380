"""Tables: their schema, their rows as they are stored, and the readers that make both."""
