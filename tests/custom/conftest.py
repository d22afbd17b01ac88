import jax
import pytest


@pytest.fixture(autouse=True, scope="module")
def quick_compile():
    """These runs are short, so optimising their code would take longer than it saves."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)
