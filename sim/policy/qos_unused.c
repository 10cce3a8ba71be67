/* Checks the forms of the values in qos-setup and of path-bits. */
#include "sim/policy/qos_unused.h"

#include "sim/policy/qos_statements.h"
#include "sim/policy/ranges.h"

#include <string.h>

#define SL_COUNT 16
#define MAX_VL 15
#define MAX_PORT 127

static bool is_number_to(const char *text, uint64_t max)
{
    g_autofree char *word = g_strstrip(g_strdup(text));
    uint64_t number;

    return policy_number(word, &number) && number <= max;
}

static bool are_ranges_to(const char *text, uint64_t max)
{
    g_autoptr(GArray) ranges = NULL;

    if (!ranges_parse(&ranges, text, UINT64_MAX))
        return false;
    ranges_settle(ranges);
    return g_array_index(ranges, struct number_range, ranges->len - 1).high <= max;
}

static bool are_names(const char *value)
{
    g_auto(GStrv) names = qos_names_of(value);

    return !g_strv_contains((const char *const *)names, "");
}

static bool is_number(const char *value)
{
    return is_number_to(value, UINT64_MAX);
}

static bool are_ranges(const char *value)
{
    return are_ranges_to(value, UINT64_MAX);
}

static bool are_ports(const char *value)
{
    return strcmp(value, "*") == 0 || are_ranges_to(value, MAX_PORT);
}

static bool are_weights(const char *value)
{
    g_autofree char *copy = g_strdup(value);

    for (char *rest = copy, *weight; (weight = strsep(&rest, ","));)
        if (!is_number(strsep(&weight, ":")) || !weight || !is_number(weight))
            return false;
    return true;
}

static bool are_vls(const char *value)
{
    g_auto(GStrv) vls = g_strsplit(value, ",", SL_COUNT);
    size_t count = 0;

    while (vls[count] && is_number_to(vls[count], MAX_VL))
        count++;
    return count == SL_COUNT;
}

const char *qos_form_lacked(enum qos_form form, const char *value)
{
    static const struct {
        bool (*holds)(const char *value);
        const char *words;
    } forms[] = {
        [FORM_NAMES] = {are_names, "names, with commas between"},
        [FORM_NUMBER] = {is_number, "a number"},
        [FORM_RANGES] = {are_ranges, "numbers and ranges, as in 1, 4-7"},
        [FORM_PORTS] = {are_ports, "*, or ports below 128 and ranges of them"},
        [FORM_WEIGHTS] = {are_weights, "pairs of a VL and a weight, as in 0:255, 1:127"},
        [FORM_VLS] = {are_vls, "16 VLs from 0 to 15, with commas between"},
    };

    return forms[form].holds(value) ? NULL : forms[form].words;
}
