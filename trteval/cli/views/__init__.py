"""Each verb's result as terminal text. A module is imported only when its verb has run."""
