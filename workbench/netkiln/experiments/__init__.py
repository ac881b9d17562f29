"""Many runs: the folder that keeps them, and sweeps over their settings."""
