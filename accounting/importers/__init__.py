"""Importing history from files and from other schedulers' databases.

    run.py          opens the input, tells its format, and sums up the import
    formats/        one module for each format, which turns lines into the items of items.py
    loader.py       checks any format's items, and gathers them into batches
    writer.py       stores the batches

`conflicts`, `duplicates` and `losses` watch what is stored, and warn the user. To add a format,
begin at `formats/__init__.py`.
"""
