"""Putting pseudonyms into the rows that are stored already."""
