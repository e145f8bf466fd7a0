"""Write blocks for one medium each. Users' text stays text in all of them."""
