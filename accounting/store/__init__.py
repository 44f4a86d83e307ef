"""Tables, connections and migrations. All SQL, and all that differs between databases."""
