"""The research cells in plain NumPy, from their papers' equations: one sequence and one step at a time."""

import numpy as np

from netkiln.layers.unitary import permutation


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softplus(x):
    return np.log1p(np.exp(x))


def shares(x):
    return x / x.sum()


def lstm_step(h, c, x, kernel, recurrent, bias):
    i, f, candidate, o = np.split(x @ kernel + h @ recurrent + bias, 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(candidate)
    return sigmoid(o) * np.tanh(c), c


def unitary_transition(phases, reflections):
    n = phases.shape[1]
    d1, d2, d3 = (np.diag(np.exp(1j * each)) for each in phases)
    r1, r2 = (np.eye(n) - 2 * np.outer(v, v.conj()) / np.vdot(v, v) for v in reflections[:, 0] + 1j * reflections[:, 1])
    fourier = np.exp(-2j * np.pi * np.outer(range(n), range(n)) / n) / np.sqrt(n)
    return d3 @ r2 @ np.linalg.inv(fourier) @ d2 @ np.eye(n)[permutation(n)] @ r1 @ fourier @ d1


def unitary(xs, kernel, phases, reflections, bias, first):
    transition, h, n = unitary_transition(phases, reflections), first[0] + 1j * first[1], len(bias)
    for x in xs:
        z = transition @ h + x @ (kernel[:, :n] + 1j * kernel[:, n:])
        h = np.maximum(abs(z) + bias, 0) * np.exp(1j * np.angle(z))
        yield {"output": np.concatenate([h.real, h.imag]), "norm": np.linalg.norm(h), "modulus": abs(h)}


def addressed(last, orders, memory):
    *key, strength, gate, back, stay, on, sharpness = orders
    key, rows = np.tanh(key), len(memory)
    cosines = np.array([key @ row / np.sqrt((key @ key) * (row @ row) + 1e-6) for row in memory])
    gated = sigmoid(gate) * shares(np.exp(softplus(strength) * cosines)) + (1 - sigmoid(gate)) * last
    shifted = np.zeros(rows)
    for offset, share in zip((-1, 0, 1), shares(np.exp([back, stay, on])), strict=True):
        shifted += share * np.roll(gated, offset)
    return shares(shifted ** (1 + softplus(sharpness)))


def ntm(xs, rows, width, kernel, recurrent, bias, head_kernel, head_bias):
    h, c, read = np.zeros(len(recurrent)), np.zeros(len(recurrent)), np.zeros(width)
    memory, reading, writing = np.full((rows, width), 1e-6), np.eye(rows)[0], np.eye(rows)[0]
    for x in xs:
        h, c = lstm_step(h, c, np.concatenate([x, read]), kernel, recurrent, bias)
        orders = np.clip(h @ head_kernel + head_bias, -20, 20)
        to_read, to_write = np.split(orders[: -2 * width], 2)
        reading, writing = addressed(reading, to_read, memory), addressed(writing, to_write, memory)
        read, erase, add = reading @ memory, sigmoid(orders[-2 * width : -width]), np.tanh(orders[-width:])
        memory = memory * (1 - np.outer(writing, erase)) + np.outer(writing, add)
        shown = {"write weighting": writing, "read weighting": reading, "memory": memory, "read vector": read}
        yield {"output": np.concatenate([h, read]), **shown}


def act_of_lstm(xs, most, kernel, recurrent, bias, halting_kernel, halting_bias):
    """Its loop really stops."""
    state = np.zeros((2, len(recurrent)))
    for x in xs:
        states, halts = [], []
        while len(halts) < most and sum(halts) < 0.99:
            state = lstm_step(*state, np.append(x, not halts), kernel, recurrent, bias)
            states.append(state)
            halts.append(sigmoid(state[0] @ halting_kernel + halting_bias).item())
        remainder = 1 - sum(halts[:-1])
        h, c = state = np.tensordot([*halts[:-1], remainder], states, 1)
        yield {"output": h, "ponder steps": len(halts), "h": h, "c": c, "cost": len(halts) + remainder}
