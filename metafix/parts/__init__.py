"""The parts of metafix that `evolve` may write anew. They import only the standard library and `seams`."""
