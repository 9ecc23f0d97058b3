"""An executable specification of Relay, and a checker for compiler passes."""
