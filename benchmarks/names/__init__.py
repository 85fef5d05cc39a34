"""How many models of real libraries are drawn from a name alone, or from one pattern."""
