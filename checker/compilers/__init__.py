"""Outside compilers as subjects: Relax, Relay, a command, and PyTorch."""
