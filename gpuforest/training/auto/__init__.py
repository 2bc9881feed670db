"""The search of the self-tuning forests. docs/auto.md gives the method."""
