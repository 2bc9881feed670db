"""The CPU engine beside other libraries."""
