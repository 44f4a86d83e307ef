"""The command line. It parses arguments, calls `Ledger` and prints, and holds no rule of its own.

Each command is one module, which `main.py` lists. The module has:

- a docstring of one line, which is the command's help;
- `EXAMPLES`, which ends its `--help`;
- `add_arguments(parser)`;
- `run(ledger, args)`, which returns whether the command succeeded.
"""
