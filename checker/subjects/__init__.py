"""What is checked: a stage, a pipeline of stages, and what they declare."""
