/* Up to $most steps of one row. A group that a short batch leaves without one still comes to every barrier. */
const int has_row = NK_GROUP < $rows, end_step = (int)nk_min(((long)step + 1) * $most, $length);
int now = step * $most;
do {
    const int step = now;
    $stages
} while (++now < end_step);
