"""The model as a proposer: what it is shown, how it is asked, and what is made of its reply."""
