"""What the commands do. Only the names that `bigs` exports are public."""
