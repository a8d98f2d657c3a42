"""metafix repairs a Python script from its tests."""
