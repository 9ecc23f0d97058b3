"""Compilers outside relayspec, each behind the interface of `checker/subject.py`."""
