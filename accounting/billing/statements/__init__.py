"""Statements: a month's charges along the tree of units, and the forms that they are given in."""
