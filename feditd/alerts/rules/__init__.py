"""The columns that rules may name, and which rules can fire at all. `findings.rules` runs them."""
