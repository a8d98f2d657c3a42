"""Reading, splicing, diffing and writing the files under repair."""
