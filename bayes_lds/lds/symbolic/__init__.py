"""The dynamics in PyMC and PyTensor, which take seconds to import and so load on first use."""
