"""Starting, confining and killing the processes that run other people's code."""
