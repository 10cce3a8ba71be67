/* An ordered set of hosts, kept as runs of consecutive indexes. */
#include "sim/topology/host_set.h"

#include "engine/config/hostlist.h"

#include <stdlib.h>
#include <string.h>

/* A set holds its runs twice: in the order written, and then sorted by `first`. */
struct host_run {
    uint32_t first;
    uint32_t count;
    uint32_t position; /* of its first host */
};

struct builder {
    const struct topology *topology;
    struct ibway_problems *problems;
    unsigned line;
    GArray *runs;
    uint32_t count;
    uint8_t *seen; /* a bit for each host */
    size_t mentions;
};

static void add_host(struct builder *builder, uint32_t index)
{
    GArray *runs = builder->runs;
    struct host_run *last = runs->len ? &g_array_index(runs, struct host_run, runs->len - 1) : NULL;
    struct host_run run = {.first = index, .count = 1, .position = builder->count};

    builder->mentions++;
    if (builder->seen[index / 8] & 1 << index % 8)
        return;
    builder->seen[index / 8] |= 1 << index % 8;
    builder->count++;
    if (last && last->first + last->count == index)
        last->count++;
    else
        g_array_append_val(runs, run);
}

static bool add_numbers(struct builder *builder, const char *item)
{
    g_auto(GStrv) ends = g_strsplit(item + 1, "-", 2);
    uint64_t first = 0, last = UINT32_MAX;
    bool ok = ends[0] && ibway_parse_number(ends[0], UINT32_MAX, &first);

    if (ok && !ends[1])
        last = first;
    else if (ok && *ends[1])
        ok = ibway_parse_number(ends[1], UINT32_MAX, &last);
    if (!ok || first == 0 || last < first) {
        ibway_problems_add(builder->problems, builder->line, IBWAY_PROBLEM_ERROR,
                           "bad host numbers '%s': write @N, @A-B or @A-, counting from 1", item);
        return false;
    }
    for (; first <= MIN(last, builder->topology->host_count); first++)
        add_host(builder, (uint32_t)first - 1);
    if (builder->mentions <= IBWAY_MAX_HOSTLIST)
        return true;
    ibway_problems_add(builder->problems, builder->line, IBWAY_PROBLEM_ERROR,
                       "the list names more than the limit of %zu hosts, repeats included",
                       IBWAY_MAX_HOSTLIST);
    return false;
}

static bool add_name(struct builder *builder, const char *name)
{
    const struct topology *topology = builder->topology;
    uint32_t number = topology_find_host(topology, name);
    struct ibway_nearest nearest = {.word = name};

    if (number) {
        add_host(builder, number - 1);
        return true;
    }
    /* A file full of wrong names must not cost a search of every host for each. */
    if (builder->problems->errors < 20) {
        ibway_nearest_offer(&nearest, "all");
        for (uint32_t i = 0; i < topology->host_count; i++)
            ibway_nearest_offer(&nearest, topology->hosts[i].name);
    }
    ibway_problems_add(builder->problems, builder->line, IBWAY_PROBLEM_ERROR,
                       "unknown host '%s' (the fabric has %s to %s)%s", name,
                       topology->hosts[0].name, topology->hosts[topology->host_count - 1].name,
                       ibway_nearest_hint(&nearest));
    return false;
}

static int compare_runs(const void *a, const void *b)
{
    return (int)((const struct host_run *)a)->first - (int)((const struct host_run *)b)->first;
}

static void set_runs(struct host_set *set, const struct host_run *runs, uint32_t run_count,
                     uint32_t count)
{
    *set = (struct host_set){.count = count, .run_count = run_count};
    if (!run_count)
        return;
    set->runs = g_new(struct host_run, 2 * (size_t)run_count);
    memcpy(set->runs, runs, run_count * sizeof *runs);
    memcpy(set->runs + run_count, runs, run_count * sizeof *runs);
    qsort(set->runs + run_count, run_count, sizeof *runs, compare_runs);
}

bool host_set_parse(struct host_set *set, const char *text, const struct topology *topology,
                    unsigned line, struct ibway_problems *problems)
{
    struct ibway_hostlist list = {0};

    if (g_ascii_strcasecmp(text, "all") == 0) {
        set_runs(set, &(struct host_run){.count = topology->host_count}, 1, topology->host_count);
        return true;
    }
    if (!ibway_hostlist_parse(&list, text, line, problems))
        return false;

    g_autoptr(GArray) runs = g_array_new(false, false, sizeof(struct host_run));
    uint8_t *seen = g_malloc0(topology->host_count / 8 + 1);
    struct builder builder = {topology, problems, line, runs, 0, seen};
    bool ok = true;

    for (size_t i = 0; ok && i < list.count; i++)
        ok = list.names[i][0] == '@' ? add_numbers(&builder, list.names[i])
                                     : add_name(&builder, list.names[i]);
    if (ok)
        set_runs(set, (struct host_run *)(void *)runs->data, runs->len, builder.count);
    ibway_hostlist_clear(&list);
    g_free(seen);
    return ok;
}

void host_set_copy(struct host_set *copy, const struct host_set *set)
{
    set_runs(copy, set->runs, set->run_count, set->count);
}

void host_set_clear(struct host_set *set)
{
    g_free(set->runs);
    *set = (struct host_set){0};
}

/* The last run that starts at or before a position, or an index. There must be a run. */
static const struct host_run *find_run(const struct host_set *set, bool by_index, uint32_t key)
{
    const struct host_run *runs = set->runs + (by_index ? set->run_count : 0);
    uint32_t low = 0, high = set->run_count;

    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;

        if ((by_index ? runs[middle].first : runs[middle].position) <= key)
            low = middle;
        else
            high = middle;
    }
    return &runs[low];
}

uint32_t host_set_at(const struct host_set *set, uint32_t position)
{
    g_assert(position < set->count);

    const struct host_run *run = find_run(set, false, position);

    return run->first + position - run->position;
}

bool host_set_has(const struct host_set *set, uint32_t index)
{
    const struct host_run *run = set->count ? find_run(set, true, index) : NULL;

    return run && index >= run->first && index - run->first < run->count;
}
