"""The ranked sampler, for wide data under the default prior.

The rows see thousands of small weights only through their sum, and eq. (3) of the paper says that
such a sum is about normal. So a state holds the few largest weights, each on a signed column, and
one normal for each direction in which the rows can see the others. After one product X·Xᵀ, no move
depends on the number of columns.

`model` defines the density, `moves` the steps that keep it, `offers` the columns that those steps
propose, `run` a whole run, and `weights` what the draws say of each weight.
"""
