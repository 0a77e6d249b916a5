"""Which genes respond: a comparison of models for each gene, with priors learned from all genes."""
