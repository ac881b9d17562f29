/* $lanes threads make one share of each result. They take its terms in turn, then add their totals as a tree. */
NK_LOCAL $real totals[NK_THREADS];
const int lane_step = $lane_step, lane = NK_THREAD / lane_step % $lanes, share = NK_GROUP % $shares;
const int first = NK_GROUP / $shares * (NK_THREADS / $lanes);
const int item = first + (lane_step == 1 ? NK_THREAD / $lanes : NK_THREAD % lane_step);
$real own = 0;
if (item < $items) {
    $add_terms
    own = value;
}
totals[NK_THREAD] = own;
$real value = own;
for (int gap = $lanes / 2; gap > 0; gap /= 2) {
    NK_BARRIER;
    if (lane < gap) {
        $join
        totals[NK_THREAD] = value;
    }
}
if (lane == 0 && item < $items) {
    $finish
}
