"""Relax's explicit memory: allocations, views, kills and writes in place.

The reader emits `placeholders` for these, over plain tensor types. `lowering` then rewrites the module so
that tensors live in storages, which are references in the store.
"""
