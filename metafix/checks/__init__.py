"""Whether a patch that passes should be believed: guards, gates, changed behaviour and minimising."""
