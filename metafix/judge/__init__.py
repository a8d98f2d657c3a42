"""The one judge: runs a candidate against the cases and says, with reasons, how it did."""
