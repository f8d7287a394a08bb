"""Blockers, budgets, price rules, the disruption methods and the plan loop."""
