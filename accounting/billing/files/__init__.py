"""Reading the four files of the policy: rates, organisation, aliases and budgets."""
