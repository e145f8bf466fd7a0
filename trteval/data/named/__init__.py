"""The formats whose labels are a class name and a shape: a parser for each, and one reader."""
