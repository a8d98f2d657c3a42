"""From files, flags and variables to one validated, frozen Task."""
