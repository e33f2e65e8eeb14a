"""Does a regression fit better with DOE scores than with CINC? Section 4 of the paper."""
