"""Who may ask what of the server: tokens, and the answers that each person gets."""
