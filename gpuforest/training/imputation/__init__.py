"""missForest: rounds of forests, each of which fills one column from the others."""
