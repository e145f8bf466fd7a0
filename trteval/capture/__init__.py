"""The script for a board that cannot run trteval, and the files that it reads and writes."""
