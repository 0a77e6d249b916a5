"""Reading tables, and writing tables and results."""
