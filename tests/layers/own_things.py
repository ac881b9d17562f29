"""A user's definitions."""

import netkiln as nk


def define():
    """Like a notebook's cell, it may run more than once."""

    @nk.register
    class Scaled(nk.Layer):
        offset: float = 1.0

        def build(self, shape):
            self.gain = self.weight(shape[-1], "ones")

        def forward(self, x, context):
            return x * self.gain + self.offset

    @nk.register
    def bent(x):
        return x + nk.ops.tanh(x)

    @nk.register
    def quartic(targets, outputs):
        return (outputs - targets) ** 4

    return Scaled, bent, quartic
