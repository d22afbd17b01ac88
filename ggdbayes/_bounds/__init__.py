"""The paper's terms, and the arithmetic from a model's parts to its bound."""
