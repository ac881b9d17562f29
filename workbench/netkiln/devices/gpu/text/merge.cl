/* One pass of a stable merge sort. Each term finds its place by counting those before it in $ways sorted runs. */
const int count = $count;
NK_GLOBAL const int *from = $halves + (long)(1 - step % 2) * 2 * count;
NK_GLOBAL int *to = $halves + (long)(step % 2) * 2 * count;
int run = 1;
for (int pass = 0; pass < step; pass++) run *= $ways;
const int entry = step ? from[item] : (int)nk_within($indices[item], $entries);
const int own = item / run, first = own / $ways * $ways;
int place = first * run;
for (int other = first; other < first + $ways && (long)other * run < count; other++) {
    const int start = other * run, end = (int)nk_min((long)start + run, count);
    const int limit = entry + (other < own); /* an equal entry of an earlier run stays ahead */
    if (other == own) place += item - start;
    else place += step ? nk_search(from, start, end, limit) - start : nk_within($indices[start], $entries) < limit;
}
to[place] = entry;
to[count + place] = step ? from[count + item] : item;
