"""A self-tuned model: an additive start and weighted trees, added up before a link."""
