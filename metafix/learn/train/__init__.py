"""Fitting a LoRA adapter to repairs, and keeping it only if it is proven."""
