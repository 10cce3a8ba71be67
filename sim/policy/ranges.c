/* Sets of numbers. */
#include "sim/policy/ranges.h"

#include <ibway/text.h>
#include <string.h>

bool policy_number(const char *word, uint64_t *value)
{
    if (word[0] == '0' && g_ascii_isdigit(word[1]))
        return g_ascii_string_to_unsigned(word, 8, 0, UINT64_MAX, value, NULL);
    return ibway_parse_number(word, UINT64_MAX, value);
}

void ranges_add(GArray **ranges, uint64_t low, uint64_t high)
{
    struct number_range range = {MIN(low, high), MAX(low, high)};

    if (!*ranges)
        *ranges = g_array_new(false, false, sizeof(range));
    g_array_append_val(*ranges, range);
}

bool ranges_parse(GArray **ranges, const char *text, uint64_t mask)
{
    g_autofree char *copy = g_strdup(text);

    for (char *rest = copy, *last; (last = strsep(&rest, ","));) {
        char *first = strsep(&last, "-");
        uint64_t low, high;

        if (!policy_number(g_strstrip(first), &low) ||
            !policy_number(last ? g_strstrip(last) : first, &high))
            return false;
        ranges_add(ranges, low & mask, high & mask);
    }
    return true;
}

static gint compare_ranges(const void *a, const void *b)
{
    const struct number_range *x = a, *y = b;

    return (x->low > y->low) - (x->low < y->low);
}

void ranges_settle(GArray *ranges)
{
    if (!ranges)
        return;
    g_array_sort(ranges, compare_ranges);

    struct number_range *all = &g_array_index(ranges, struct number_range, 0), *last = all;

    for (guint i = 1; i < ranges->len; i++) {
        if (all[i].low <= last->high || all[i].low - 1 == last->high)
            last->high = MAX(last->high, all[i].high);
        else
            *++last = all[i];
    }
    g_array_set_size(ranges, (guint)(last - all) + 1);
}

static gint compare_with_value(const void *a, const void *b)
{
    const struct number_range *range = a;
    uint64_t value = *(const uint64_t *)b;

    return (range->low > value) - (range->high < value);
}

bool ranges_have(const GArray *ranges, uint64_t value)
{
    return ranges && g_array_binary_search((GArray *)ranges, &value, compare_with_value, NULL);
}
