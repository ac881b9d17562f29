/* $lanes threads share each result. They take the terms in turn, then add their totals as a tree. */
NK_LOCAL $real totals[NK_THREADS];
const int lane = NK_THREAD / $lane_step % $lanes;
const int item = NK_GROUP * (NK_THREADS / $lanes) + ($lane_step == 1 ? NK_THREAD / $lanes : NK_THREAD % $lane_step);
const int terms = item < $items ? $terms : 0;
$real value = $identity;
for (int term = lane; term < terms; term += $lanes) {
    $add_term
}
totals[NK_THREAD] = value;
for (int gap = $lanes / 2; gap > 0; gap /= 2) {
    NK_BARRIER;
    if (lane < gap) {
        const $real other = totals[NK_THREAD + gap * $lane_step];
        totals[NK_THREAD] = value = $combine;
    }
}
if (lane == 0 && item < $items) {
    $finish
}
