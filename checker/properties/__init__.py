"""What a pass owes: a well-typed output in its promised form, an untouched input, and the same results."""
