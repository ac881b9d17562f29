# What check-windows and check-arm share.
unset PYTHONPATH CC
. .ci/installing.sh

# The tests that compile and run C.
cases=(-m "not slow" tests/engine/test_{cases,fast_convolutions,attention_kernel}.py)
chosen="cpu or same_bits or place_in_the_batch or gradients_agree or kernel_agrees"
