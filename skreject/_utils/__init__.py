"""Tables, checks of parameters and inputs, splits and warnings. No rejector."""
