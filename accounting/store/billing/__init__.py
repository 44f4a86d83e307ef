"""The books: the journal, the policy, closed months, their charges and the holds behind them."""
