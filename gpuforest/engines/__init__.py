"""The two engines, the interface and the data that they share, and the choice between them."""
