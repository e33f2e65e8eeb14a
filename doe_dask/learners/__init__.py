"""The candidate algorithms, each a scikit-learn classifier."""
