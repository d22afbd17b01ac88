"""The Gibbs sampler for q ≤ 2: its two sweeps, and one module for each move."""
