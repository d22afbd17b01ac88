"""The paper's shortcuts beside sampled and exact values."""
