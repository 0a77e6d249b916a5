"""Results and models in the forms that other tools take."""
