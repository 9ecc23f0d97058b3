"""Generation, comparison, minimisation and campaigns."""
