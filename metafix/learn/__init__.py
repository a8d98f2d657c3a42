"""What one repair teaches the next. It shapes proposals, never the judge, the guards or the budgets."""
