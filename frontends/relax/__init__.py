"""Relax, the IR of today's TVM, read into our language and written from it."""
