"""Curves and pairs: choosing their knots, which pairs there are, and each one's penalty, from a sample.

Each term's weights have a Gaussian prior, whose variances are those under which the sample is likeliest.
The result is a `Basis`, in which the usual solver finds the optimum on all the rows.
"""
