/* The queries that two QoS policies tell apart, and the levels that each gets. */
#include "sim/changes/questions.h"

#include "sim/changes/memo.h"

#include <string.h>

#define RULES_A_WORD 64
#define MAX_WORDS (2 * QOS_MAX_RULES / RULES_A_WORD + 1)
#define MAX_CLASS 4095

/* Values that match the same rules. The first kind is that of a query without the field. */
struct kind {
    rule_bits rules[MAX_WORDS];
    GArray *ranges;
};

struct questions {
    GPtrArray *rules;
    guint first_rule[3]; /* of each policy, and the end */
    const struct qos_level *default_levels[2];
    size_t words;
    GPtrArray *services; /* of struct kind */
    GPtrArray *classes;
    GHashTable *tables; /* by the rules that admit both ports, and the pkey */
};

static void add_rule(rule_bits *rules, guint rule)
{
    rules[rule / RULES_A_WORD] |= (rule_bits)1 << rule % RULES_A_WORD;
}

static const GArray *ranges_of(const struct questions *questions, guint rule, bool of_services)
{
    const struct qos_match_rule *whole = questions->rules->pdata[rule];

    return of_services ? whole->services : whole->classes;
}

static gint compare_numbers(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* The values at which some rule starts or stops matching, in order. */
static GArray *find_edges(const struct questions *questions, bool of_services)
{
    GArray *edges = g_array_new(false, false, sizeof(uint64_t));

    for (guint rule = 0; rule < questions->rules->len; rule++) {
        const GArray *ranges = ranges_of(questions, rule, of_services);

        for (guint i = 0; ranges && i < ranges->len; i++) {
            const struct number_range *range = &g_array_index(ranges, struct number_range, i);

            g_array_append_vals(edges, (uint64_t[]){range->low, range->high + 1}, 2);
        }
    }
    g_array_sort(edges, compare_numbers);
    return edges;
}

/* `value` is NULL for a query without the field. */
static struct kind *kind_of(const struct questions *questions, GPtrArray *kinds, bool of_services,
                            const uint64_t *value)
{
    struct kind kind = {0};

    for (guint rule = 0; rule < questions->rules->len; rule++) {
        const GArray *ranges = ranges_of(questions, rule, of_services);

        if (!ranges || (value && ranges_have(ranges, *value)))
            add_rule(kind.rules, rule);
    }
    for (guint i = 0; i < kinds->len; i++)
        if (memcmp(kinds->pdata[i], kind.rules, sizeof kind.rules) == 0)
            return kinds->pdata[i];
    g_ptr_array_add(kinds, g_memdup2(&kind, sizeof kind));
    return kinds->pdata[kinds->len - 1];
}

static void free_kind(void *data)
{
    g_clear_pointer(&((struct kind *)data)->ranges, g_array_unref);
    g_free(data);
}

static GPtrArray *find_kinds(const struct questions *questions, bool of_services)
{
    g_autoptr(GArray) edges = find_edges(questions, of_services);
    const uint64_t *at = (const void *)edges->data, max = of_services ? UINT64_MAX : MAX_CLASS;
    GPtrArray *kinds = g_ptr_array_new_with_free_func(free_kind);

    kind_of(questions, kinds, of_services, NULL);
    for (guint i = 0; i < edges->len && at[i] <= max; i++)
        if (i + 1 == edges->len || at[i + 1] != at[i])
            ranges_add(&kind_of(questions, kinds, of_services, &at[i])->ranges, at[i],
                       i + 1 < edges->len ? MIN(at[i + 1] - 1, max) : max);
    return kinds;
}

static void free_table(void *data)
{
    struct level_table *table = data;

    g_array_unref(table->levels);
    g_free(table->cells);
    g_free(table);
}

struct questions *questions_new(const struct qos_policy *before, const struct qos_policy *after)
{
    const struct qos_policy *policies[] = {before, after};
    struct questions *questions = g_new0(struct questions, 1);

    questions->rules = g_ptr_array_new();
    for (size_t i = 0; i < 2; i++) {
        if (policies[i]) {
            g_ptr_array_extend(questions->rules, policies[i]->rules, NULL, NULL);
            questions->default_levels[i] = policies[i]->default_level;
        }
        questions->first_rule[i + 1] = questions->rules->len;
    }
    questions->words = questions->rules->len / RULES_A_WORD + 1;
    questions->services = find_kinds(questions, true);
    questions->classes = find_kinds(questions, false);
    questions->tables = memo_new(free_table);
    return questions;
}

void questions_free(struct questions *questions)
{
    g_hash_table_unref(questions->tables);
    g_ptr_array_unref(questions->classes);
    g_ptr_array_unref(questions->services);
    g_ptr_array_unref(questions->rules);
    g_free(questions);
}

size_t questions_rules_size(const struct questions *questions)
{
    return questions->words * sizeof(rule_bits);
}

void questions_rules_of(const struct questions *questions, uint32_t port, bool as_source,
                        rule_bits *rules)
{
    memset(rules, 0, questions_rules_size(questions));
    for (guint i = 0; i < questions->rules->len; i++) {
        const struct qos_match_rule *rule = questions->rules->pdata[i];

        if (qos_ports_have(as_source ? rule->sources : rule->destinations, port))
            add_rule(rules, i);
    }
}

static const struct qos_level *first_level(const struct questions *questions, size_t policy,
                                           const rule_bits *rules, const struct kind *service,
                                           const struct kind *class, uint16_t pkey)
{
    for (guint i = questions->first_rule[policy]; i < questions->first_rule[policy + 1]; i++) {
        const struct qos_match_rule *rule = questions->rules->pdata[i];
        size_t word = i / RULES_A_WORD;

        if ((rules[word] & service->rules[word] & class->rules[word]) >> i % RULES_A_WORD & 1 &&
            (!rule->pkeys || (pkey && ranges_have(rule->pkeys, pkey))))
            return rule->level;
    }
    return questions->default_levels[policy];
}

static struct level_table *make_table(const struct questions *questions, const rule_bits *rules,
                                      uint16_t pkey)
{
    size_t services = questions->services->len, cells = services * questions->classes->len;
    struct level_table *table = g_new(struct level_table, 1);
    struct levels levels;

    *table = (struct level_table){g_array_new(false, false, sizeof levels), g_new(uint32_t, cells)};
    for (size_t cell = 0; cell < cells; cell++) {
        uint32_t index = 0;
        const struct kind *service = questions->services->pdata[cell % services];
        const struct kind *class = questions->classes->pdata[cell / services];

        for (size_t i = 0; i < 2; i++) {
            const struct qos_level *back =
                first_level(questions, i, rules + questions->words, service, class, pkey);

            levels.there[i] = first_level(questions, i, rules, service, class, pkey);
            levels.back[i] = back && back->pkeys ? back : NULL;
        }
        while (index < table->levels->len &&
               memcmp(table->levels->data + index * sizeof levels, &levels, sizeof levels) != 0)
            index++;
        if (index == table->levels->len)
            g_array_append_vals(table->levels, &levels, 1);
        table->cells[cell] = index;
    }
    return table;
}

const struct level_table *questions_levels(struct questions *questions,
                                           const struct port_rules *from,
                                           const struct port_rules *to, uint16_t pkey)
{
    size_t count = questions->words;
    uint64_t key[2 * MAX_WORDS + 2], *words = key + 1;

    key[0] = 2 * count + 1;
    for (size_t i = 0; i < count; i++) {
        words[i] = from->as_source[i] & to->as_destination[i];
        words[count + i] = to->as_source[i] & from->as_destination[i];
    }
    words[2 * count] = pkey;

    struct level_table *table = g_hash_table_lookup(questions->tables, key);

    if (!table) {
        table = make_table(questions, words, pkey);
        memo_insert(questions->tables, key, table);
    }
    return table;
}

/* The first kind holds every value that no rule names, so a set with it is said by what it lacks.
 */
static char *describe_kinds(const GPtrArray *kinds, const bool *chosen, bool in_hex)
{
    g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct number_range));

    for (guint i = 1; i < kinds->len; i++) {
        const GArray *own = ((const struct kind *)kinds->pdata[i])->ranges;

        if (chosen[i] != chosen[0])
            g_array_append_vals(ranges, own->data, own->len);
    }
    if (!ranges->len)
        return g_strdup("any");
    ranges_settle(ranges);

    GString *text = g_string_new(chosen[0] ? "not " : NULL);

    for (guint i = 0; i < ranges->len; i++) {
        const struct number_range *range = &g_array_index(ranges, struct number_range, i);

        g_string_append_printf(text,
                               in_hex ? "%s0x%" G_GINT64_MODIFIER "x" : "%s%" G_GUINT64_FORMAT,
                               i ? "," : "", range->low);
        if (range->high != range->low)
            g_string_append_printf(
                text, in_hex ? "-0x%" G_GINT64_MODIFIER "x" : "-%" G_GUINT64_FORMAT, range->high);
    }
    return g_string_free(text, FALSE);
}

char **questions_describe(const struct questions *questions, const struct level_table *table,
                          const bool *chosen)
{
    size_t services = questions->services->len, classes = questions->classes->len;
    size_t cell_count = services * classes;
    bool *cells = g_new0(bool, cell_count);
    bool *alike = g_new0(bool, classes);
    GPtrArray *texts = g_ptr_array_new();

    for (size_t cell = 0; cell < cell_count; cell++)
        cells[cell] = chosen[table->cells[cell]];
    for (size_t class = 0; class < classes; class ++) {
        const bool *row = cells + class * services;

        for (size_t other = 0; other < classes; other++)
            alike[other] = memcmp(row, cells + other * services, services) == 0;
        if (!memchr(row, true, services) || memchr(alike, true, class))
            continue;
        g_ptr_array_add(texts, describe_kinds(questions->services, row, true));
        g_ptr_array_add(texts, describe_kinds(questions->classes, alike, false));
    }
    g_free(cells);
    g_free(alike);
    g_ptr_array_add(texts, NULL);
    return (char **)g_ptr_array_free(texts, FALSE);
}
