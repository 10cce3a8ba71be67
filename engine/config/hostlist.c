/* Expands host lists as Slurm writes them. */
#include "engine/config/hostlist.h"

#include <glib.h>
#include <string.h>

#define MAX_DIGITS 18

/* The list is walked twice: to count, so that a huge one is refused at once, and then to expand. */
struct expansion {
    const char *complaint;
    GPtrArray *names;
    char name[IBWAY_ADDR_SIZE];
};

struct range {
    uint64_t first;
    uint64_t last;
    int width;
};

static bool complain(struct expansion *expansion, const char *complaint)
{
    expansion->complaint = complaint;
    return false;
}

/* Returns how many digits it has passed, which is 0 if there are none or too many. */
static int scan_number(const char **at, uint64_t *value)
{
    size_t digits = strspn(*at, "0123456789");

    *value = g_ascii_strtoull(*at, NULL, 10);
    *at += digits;
    return digits <= MAX_DIGITS ? (int)digits : 0;
}

/* Starts at the '[' or ',' before a range, and stops at the ',' or ']' after it. */
static const char *scan_range(const char **at, struct range *range)
{
    ++*at;
    range->width = scan_number(at, &range->first);
    range->last = range->first;

    bool numbers = range->width > 0;

    if (numbers && **at == '-') {
        ++*at;
        numbers = scan_number(at, &range->last) > 0;
    }
    if (!**at)
        return "a '[' is not closed";
    if (!numbers || (**at != ',' && **at != ']'))
        return "brackets hold numbers and ranges, as in node[1-8,12]";
    return range->last < range->first ? "a range runs backwards" : NULL;
}

static int digits_of(uint64_t value)
{
    int digits = 1;

    for (; value >= 10; value /= 10)
        digits++;
    return digits;
}

static uint64_t capped(uint64_t count)
{
    return MIN(count, IBWAY_MAX_HOSTLIST + 1);
}

/* Checks one item, up to its comma, and counts its names. */
static bool measure_item(struct expansion *expansion, const char **at, uint64_t *count)
{
    size_t length = 0;

    for (*count = 1; **at && **at != ','; ++*at) {
        if (**at == ']')
            return complain(expansion, "a ']' has no '['");
        if (g_ascii_isspace(**at) || g_ascii_iscntrl(**at))
            return complain(expansion, "names are separated by commas alone");
        if (**at != '[') {
            length++;
            continue;
        }

        uint64_t choices = 0;
        int widest = 0;

        while (**at != ']') {
            struct range range;
            const char *complaint = scan_range(at, &range);

            if (complaint)
                return complain(expansion, complaint);
            choices = capped(choices + range.last - range.first + 1);
            widest = MAX(widest, MAX(range.width, digits_of(range.last)));
        }
        *count = capped(*count * choices);
        length += (size_t)widest;
    }
    if (length == 0)
        return complain(expansion, "a name is empty");
    return length < IBWAY_ADDR_SIZE || complain(expansion, "a name is longer than 63 bytes");
}

/* Each bracket adds to the name, so the depth is bounded by its length. */
static void expand_item(struct expansion *expansion, const char *at, size_t length)
{
    while (*at && *at != ',' && *at != '[')
        expansion->name[length++] = *at++;
    if (*at != '[') {
        g_ptr_array_add(expansion->names, g_strndup(expansion->name, length));
        return;
    }

    const char *rest = strchr(at, ']') + 1;

    while (*at != ']') {
        struct range range;

        scan_range(&at, &range);
        for (uint64_t number = range.first; number <= range.last; number++) {
            int digits = g_snprintf(expansion->name + length, sizeof expansion->name - length,
                                    "%0*" G_GUINT64_FORMAT, range.width, number);

            expand_item(expansion, rest, length + (size_t)digits);
        }
    }
}

static bool walk(struct expansion *expansion, const char *at)
{
    uint64_t total = 0;

    do {
        const char *item = at;
        uint64_t count;

        if (!measure_item(expansion, &at, &count))
            return false;
        total += count;
        if (total > IBWAY_MAX_HOSTLIST)
            return complain(expansion, "it names more than the limit of 1,048,576 hosts");
        if (expansion->names)
            expand_item(expansion, item, 0);
    } while (*at++);
    return true;
}

bool ibway_hostlist_parse(struct ibway_hostlist *list, const char *text, unsigned line,
                          struct ibway_problems *problems)
{
    struct expansion expansion = {0};

    if (!walk(&expansion, text)) {
        ibway_problems_add(problems, line, IBWAY_PROBLEM_ERROR, "bad host list '%.80s': %s", text,
                           expansion.complaint);
        return false;
    }
    expansion.names = g_ptr_array_new();
    walk(&expansion, text);
    list->count = expansion.names->len;
    list->names = (char **)g_ptr_array_free(expansion.names, false);
    return true;
}

void ibway_hostlist_clear(struct ibway_hostlist *list)
{
    for (size_t i = 0; i < list->count; i++)
        g_free(list->names[i]);
    g_free(list->names);
    *list = (struct ibway_hostlist){0};
}
