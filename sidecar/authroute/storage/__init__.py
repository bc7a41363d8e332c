"""The journal and the LMDB checkpoints."""
