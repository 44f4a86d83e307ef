"""What the formats share: text, tables, JSON, times and numbers as people really save them."""
