"""Learning from a sequence as it passes: exact RTRL, its block form, traces, and truncated BPTT."""
