"""The Gibbs sampler for q ≤ 2: its sweep, and one module for each move."""
