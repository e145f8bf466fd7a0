"""Decoding images, and letterboxing them into batches."""
