"""How far a result can be trusted, and what to do with multiple imputations."""
