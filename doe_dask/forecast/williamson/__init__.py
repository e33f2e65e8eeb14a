"""The reproduction of Williamson (1996), on the USA's military personnel."""
