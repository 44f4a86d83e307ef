"""From usage to money: the policy, closing months, corrections, statements and budgets."""
