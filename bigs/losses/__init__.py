"""What a linear model minimises: the mean of a loss, plus a penalty."""
