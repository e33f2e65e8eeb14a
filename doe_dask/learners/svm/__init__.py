"""The radial support vector machine and its solver."""
