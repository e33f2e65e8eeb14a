"""CART, the random forest and boosted trees, which share one stored form."""
