"""Agents at run time: the tree of each, and the operations that every interface shares."""
