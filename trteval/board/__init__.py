"""Test on a board that cannot run trteval: pack a folder, capture there, and collect runs."""
