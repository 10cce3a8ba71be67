/* What each keyword of a qos-policy.conf adds to the policy. */
#include "sim/policy/qos_keywords.h"

#include "sim/policy/qos_statements.h"
#include "sim/policy/qos_unused.h"

#include <string.h>

#define MAX_GROUPS 1024
#define MAX_SL 15
#define MAX_LIFE 63
#define SDP_SERVICES 0x10000
#define RDMA_CM_SERVICES 0x1060000
#define RDS_PORT 18634
#define ISER_PORT 3260

bool qos_refuse_value(struct qos_reader *reader, const char *value, const char *expected)
{
    g_autofree char *keyword = g_ascii_strdown(reader->keyword->text, -1);

    return REFUSE(reader, "'%s' needs %s, not '%.60s'", keyword, expected, value);
}

static bool read_code(struct qos_reader *reader, char *value, uint64_t low, uint64_t high,
                      uint8_t *code)
{
    g_autofree char *expected = g_strdup_printf("a number from %d to %d", (int)low, (int)high);
    uint64_t number;

    if (!policy_number(g_strstrip(value), &number) || number < low || number > high)
        return qos_refuse_value(reader, value, expected);
    *code = (uint8_t)number;
    return true;
}

static bool read_ranges(struct qos_reader *reader, char *value, GArray **ranges, uint64_t mask)
{
    return ranges_parse(ranges, value, mask) ||
           qos_refuse_value(reader, value, "numbers and ranges, as in 1, 0x10-0x1f");
}

static bool pass_over(struct qos_reader *reader G_GNUC_UNUSED, char *value G_GNUC_UNUSED)
{
    return true;
}

/* The argument is the value's form. */
static bool check_unused(struct qos_reader *reader, char *value)
{
    const char *lacked = qos_form_lacked((enum qos_form)reader->keyword->argument, value);

    return !lacked || qos_refuse_value(reader, value, lacked);
}

static bool read_name(struct qos_reader *reader, char *value)
{
    g_auto(GStrv) names = qos_names_of(value);

    if (!*names[0] || names[1])
        return qos_refuse_value(reader, value, "one name");
    reader->name = g_ascii_strdown(names[0], -1);
    return true;
}

/* Port groups. */

static bool read_guids(struct qos_reader *reader, char *value)
{
    return port_group_add_guids(&reader->group, partitions_ports(reader->partitions), value,
                                reader->line, reader->problems) ||
           qos_refuse_value(reader, value, "GUIDs and ranges of them, with commas between");
}

static bool read_group_pkeys(struct qos_reader *reader, char *value)
{
    return read_ranges(reader, value, &reader->group.pkeys, IBWAY_PKEY_DEFAULT);
}

static bool read_port_names(struct qos_reader *reader, char *value)
{
    g_auto(GStrv) names = qos_names_of(value);

    if (!reader->nodes)
        reader->nodes = port_group_index_names(partitions_ports(reader->partitions));
    for (char **name = names; *name; name++)
        if (!port_group_add_name(&reader->group, reader->nodes, *name, reader->line,
                                 reader->problems))
            return false;
    return true;
}

static bool read_partition_names(struct qos_reader *reader, char *value)
{
    g_auto(GStrv) names = qos_names_of(value);

    for (char **name = names; *name; name++) {
        const struct partition *partition = partitions_find_used(reader->partitions, *name);

        if (!**name)
            return qos_refuse_value(reader, value, "names, with commas between");
        if (partition)
            ranges_add(&reader->group.pkeys, partition->pkey, partition->pkey);
        else
            ibway_problems_add(reader->problems, reader->line, IBWAY_PROBLEM_WARNING,
                               "no partition with a member is named '%.60s'", *name);
    }
    return true;
}

static bool read_node_types(struct qos_reader *reader, char *value)
{
    static const struct {
        const char *word;
        unsigned types;
    } words[] = {{"CA", 1U << NODE_ADAPTER},
                 {"SWITCH", 1U << NODE_SWITCH},
                 {"ROUTER", 1U << NODE_ROUTER},
                 {"ALL", EVERY_NODE_TYPE},
                 {"SELF", 0}};
    g_auto(GStrv) names = qos_names_of(value);

    for (char **name = names; *name; name++) {
        size_t i = 0;

        while (i < G_N_ELEMENTS(words) && g_ascii_strcasecmp(*name, words[i].word) != 0)
            i++;
        if (i == G_N_ELEMENTS(words))
            return qos_refuse_value(reader, *name, "CA, SWITCH, ROUTER, ALL or SELF");
        reader->group.types |= words[i].types;
        reader->group.has_sm |= !words[i].types;
    }
    return true;
}

/* Of two groups or levels with one name, the first counts. */
static bool is_new(struct qos_reader *reader, GHashTable *names)
{
    if (!g_hash_table_contains(names, reader->name))
        return true;
    ibway_problems_add(reader->problems, reader->line, IBWAY_PROBLEM_WARNING,
                       "'%.60s' is already defined, so OpenSM ignores this one", reader->name);
    return false;
}

static bool end_group(struct qos_reader *reader, char *value G_GNUC_UNUSED)
{
    if (g_hash_table_size(reader->groups) == MAX_GROUPS)
        return REFUSE(reader, "there are more than the limit of %d port groups", MAX_GROUPS);
    if (is_new(reader, reader->groups))
        g_hash_table_insert(reader->groups, g_strdup(reader->name),
                            port_group_take(&reader->group, reader->partitions));
    port_group_clear(&reader->group);
    return true;
}

/* Levels. */

static bool begin_level(struct qos_reader *reader, char *value G_GNUC_UNUSED)
{
    reader->level = qos_add_level(reader->policy);
    return true;
}

static bool read_sl(struct qos_reader *reader, char *value)
{
    return read_code(reader, value, 0, MAX_SL, &reader->level->sl);
}

static bool read_mtu_limit(struct qos_reader *reader, char *value)
{
    return read_code(reader, value, ibway_mtu_code(256), ibway_mtu_code(4096),
                     &reader->level->mtu_limit);
}

static bool read_rate_limit(struct qos_reader *reader, char *value)
{
    return read_code(reader, value, ibway_rate_code(2500), ibway_rate_code(1200000),
                     &reader->level->rate_limit);
}

static bool read_life(struct qos_reader *reader, char *value)
{
    return read_code(reader, value, 0, MAX_LIFE, &reader->level->packet_life);
}

static bool read_level_pkeys(struct qos_reader *reader, char *value)
{
    return read_ranges(reader, value, &reader->level->pkeys, IBWAY_PKEY_DEFAULT);
}

static bool end_level(struct qos_reader *reader, char *value G_GNUC_UNUSED)
{
    ranges_settle(reader->level->pkeys);
    if (is_new(reader, reader->levels))
        g_hash_table_insert(reader->levels, g_strdup(reader->name), reader->level);
    return true;
}

/* Match rules. They come before the rules of qos-ulps, wherever they stand in the file. */

static bool begin_rule(struct qos_reader *reader, char *value G_GNUC_UNUSED)
{
    struct qos_policy *policy = reader->policy;

    if (policy->rules->len == QOS_MAX_RULES)
        return REFUSE(reader, "there are more than the limit of %d rules", QOS_MAX_RULES);
    reader->rule = qos_add_rule(policy, reader->keyword->within == ULPS ? policy->rules->len
                                                                        : reader->match_rules++);
    return true;
}

static bool read_classes(struct qos_reader *reader, char *value)
{
    return read_ranges(reader, value, &reader->rule->classes, UINT64_MAX);
}

static bool read_services(struct qos_reader *reader, char *value)
{
    return read_ranges(reader, value, &reader->rule->services, UINT64_MAX);
}

static bool read_rule_pkeys(struct qos_reader *reader, char *value)
{
    return read_ranges(reader, value, &reader->rule->pkeys, IBWAY_PKEY_DEFAULT);
}

enum { SOURCES = 1, DESTINATIONS = 2 };

static bool read_references(struct qos_reader *reader, char *value)
{
    g_auto(GStrv) names = qos_names_of(value);
    struct qos_match_rule *rule = reader->rule;
    uint8_t **const ends[] = {
        NULL, [SOURCES] = &rule->sources, [DESTINATIONS] = &rule->destinations};
    struct reference reference = {reader->line, NULL, rule, ends[reader->keyword->argument]};

    if (!reference.ports && names[1])
        return qos_refuse_value(reader, value, "one name");
    for (char **name = names; *name; name++) {
        reference.name = g_strdup(*name);
        g_array_append_val(reader->references, reference);
    }
    return true;
}

/* The rules of qos-ulps. */

static bool read_ulp_default(struct qos_reader *reader, char *value)
{
    reader->ulp_default = reader->level = qos_add_level(reader->policy);
    return read_sl(reader, value);
}

/* Makes the rule and its level, and leaves in `value` what stands before the SL. */
static bool begin_ulp(struct qos_reader *reader, char *value)
{
    bool has_list = !g_str_has_suffix(reader->keyword->text, ":");
    char *colon = strchr(value, ':');

    if (has_list && !colon)
        return qos_refuse_value(reader, value, "a list, a colon and an SL");
    if (!begin_rule(reader, value))
        return false;
    reader->rule->level = reader->level = qos_add_level(reader->policy);
    if (!read_sl(reader, has_list ? colon + 1 : value))
        return false;
    *(has_list ? colon : value) = '\0';
    return true;
}

static bool read_ulp_services(struct qos_reader *reader, char *value)
{
    return begin_ulp(reader, value) && read_services(reader, value);
}

static bool read_ulp_pkeys(struct qos_reader *reader, char *value)
{
    return begin_ulp(reader, value) && read_rule_pkeys(reader, value);
}

static bool read_ulp_guids(struct qos_reader *reader, char *value)
{
    if (!begin_ulp(reader, value) || !read_guids(reader, value))
        return false;

    g_autofree uint8_t *ports = port_group_take(&reader->group, reader->partitions);

    /* Whatever its manual says, OpenSM wants both ends to be in a source-target list. */
    if (reader->keyword->argument & SOURCES)
        port_set_add(&reader->rule->sources, ports, reader->partitions);
    if (reader->keyword->argument & DESTINATIONS)
        port_set_add(&reader->rule->destinations, ports, reader->partitions);
    return true;
}

/* The argument is the service ID of the protocol's own port, or of port 0 if any port counts. */
static bool read_ulp_protocol(struct qos_reader *reader, char *value)
{
    uint64_t service = reader->keyword->argument;

    if (!begin_ulp(reader, value))
        return false;
    ranges_add(&reader->rule->services, service,
               service & UINT16_MAX ? service : service + UINT16_MAX);
    return true;
}

static bool read_ulp_ports(struct qos_reader *reader, char *value)
{
    if (!read_ulp_services(reader, value))
        return false;
    for (guint i = 0; i < reader->rule->services->len; i++) {
        struct number_range *range = &g_array_index(reader->rule->services, struct number_range, i);

        if (range->high > UINT16_MAX)
            return qos_refuse_value(reader, value, "ports from 0 to 65535");
        range->low += reader->keyword->argument;
        range->high += reader->keyword->argument;
    }
    return true;
}

static bool read_ulp_ipoib(struct qos_reader *reader, char *value)
{
    if (!begin_ulp(reader, value))
        return false;
    if (reader->keyword->argument)
        ranges_add(&reader->rule->pkeys, IBWAY_PKEY_DEFAULT, IBWAY_PKEY_DEFAULT);
    else if (!read_rule_pkeys(reader, value))
        return false;
    ranges_settle(reader->rule->pkeys);

    g_autofree uint8_t *full_members = partitions_count_full(reader->partitions);

    for (uint16_t pkey = 0; pkey <= IBWAY_PKEY_DEFAULT; pkey++)
        if (full_members[pkey] < 2 && ranges_have(reader->rule->pkeys, pkey))
            return REFUSE(reader,
                          "an ipoib rule needs a partition with two full members, and "
                          "0x%04x is none",
                          pkey);
    return true;
}

#define BLOCK(text, within, block, begin, end, flags) \
    {text, within, begin, flags, block}, \
    { \
        "end-" text, block, end \
    }

static const struct qos_keyword keywords[] = {
    BLOCK("port-groups", TOP, GROUPS, pass_over, pass_over, NOT_EMPTY),
    BLOCK("port-group", GROUPS, GROUP, pass_over, end_group, 0),
    {"name:", GROUP, read_name, NEEDED},
    {"use:", GROUP, pass_over, ONCE},
    {"port-guid:", GROUP, read_guids},
    {"port-name:", GROUP, read_port_names},
    {"partition:", GROUP, read_partition_names},
    {"pkey:", GROUP, read_group_pkeys},
    {"node-type:", GROUP, read_node_types},

    BLOCK("qos-levels", TOP, LEVELS, pass_over, pass_over, 0),
    BLOCK("qos-level", LEVELS, LEVEL, begin_level, end_level, 0),
    {"name:", LEVEL, read_name, NEEDED},
    {"use:", LEVEL, pass_over, ONCE},
    {"sl:", LEVEL, read_sl, NEEDED},
    {"mtu-limit:", LEVEL, read_mtu_limit, ONCE},
    {"rate-limit:", LEVEL, read_rate_limit, ONCE},
    {"packet-life:", LEVEL, read_life, ONCE},
    {"pkey:", LEVEL, read_level_pkeys},
    {"path-bits:", LEVEL, check_unused, 0, FORM_RANGES},

    BLOCK("qos-match-rules", TOP, RULES, pass_over, pass_over, 0),
    BLOCK("qos-match-rule", RULES, RULE, begin_rule, pass_over, 0),
    {"use:", RULE, pass_over, ONCE},
    {"qos-level-name:", RULE, read_references, NEEDED},
    {"source:", RULE, read_references, 0, SOURCES},
    {"destination:", RULE, read_references, 0, DESTINATIONS},
    {"qos-class:", RULE, read_classes},
    {"service-id:", RULE, read_services},
    {"pkey:", RULE, read_rule_pkeys},

    BLOCK("qos-ulps", TOP, ULPS, pass_over, pass_over, NOT_EMPTY),
    {"DEFAULT:", ULPS, read_ulp_default},
    {"ANY,service-id", ULPS, read_ulp_services},
    {"ANY,pkey", ULPS, read_ulp_pkeys},
    {"ANY,source-port-guid", ULPS, read_ulp_guids, 0, SOURCES},
    {"ANY,target-port-guid", ULPS, read_ulp_guids, 0, DESTINATIONS},
    {"ANY,source-target-port-guid", ULPS, read_ulp_guids, 0, SOURCES | DESTINATIONS},
    {"SRP,target-port-guid", ULPS, read_ulp_guids, 0, DESTINATIONS},
    {"SDP:", ULPS, read_ulp_protocol, 0, SDP_SERVICES},
    {"RDS:", ULPS, read_ulp_protocol, 0, RDMA_CM_SERVICES + RDS_PORT},
    {"ISER:", ULPS, read_ulp_protocol, 0, RDMA_CM_SERVICES + ISER_PORT},
    {"SDP,port-num", ULPS, read_ulp_ports, 0, SDP_SERVICES},
    {"RDS,port-num", ULPS, read_ulp_ports, 0, RDMA_CM_SERVICES},
    {"ISER,port-num", ULPS, read_ulp_ports, 0, RDMA_CM_SERVICES},
    {"IPOIB:", ULPS, read_ulp_ipoib, 0, IBWAY_PKEY_DEFAULT},
    {"IPOIB,pkey", ULPS, read_ulp_ipoib},

    BLOCK("qos-setup", TOP, SETUP, pass_over, pass_over, 0),
    BLOCK("vlarb-tables", SETUP, VLARB_TABLES, pass_over, pass_over, 0),
    BLOCK("vlarb-scope", VLARB_TABLES, VLARB_SCOPE, pass_over, pass_over, 0),
    {"group:", VLARB_SCOPE, check_unused, 0, FORM_NAMES},
    {"across:", VLARB_SCOPE, check_unused, 0, FORM_NAMES},
    {"vlarb-high:", VLARB_SCOPE, check_unused, 0, FORM_WEIGHTS},
    {"vlarb-low:", VLARB_SCOPE, check_unused, 0, FORM_WEIGHTS},
    {"vl-high-limit:", VLARB_SCOPE, check_unused, 0, FORM_NUMBER},
    BLOCK("sl2vl-tables", SETUP, SL2VL_TABLES, pass_over, pass_over, 0),
    BLOCK("sl2vl-scope", SL2VL_TABLES, SL2VL_SCOPE, pass_over, pass_over, 0),
    {"group:", SL2VL_SCOPE, check_unused, 0, FORM_NAMES},
    {"across:", SL2VL_SCOPE, check_unused, 0, FORM_NAMES},
    {"across-from:", SL2VL_SCOPE, check_unused, 0, FORM_NAMES},
    {"across-to:", SL2VL_SCOPE, check_unused, 0, FORM_NAMES},
    {"from:", SL2VL_SCOPE, check_unused, 0, FORM_PORTS},
    {"to:", SL2VL_SCOPE, check_unused, 0, FORM_PORTS},
    {"sl2vl-table:", SL2VL_SCOPE, check_unused, NEEDED, FORM_VLS},
};

const struct qos_keyword *qos_keyword(size_t index)
{
    return index < G_N_ELEMENTS(keywords) ? &keywords[index] : NULL;
}
