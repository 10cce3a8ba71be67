/* The table of options, which gives their defaults, parsing and errors. */
#include "engine/config/options_table.h"

#include <glib.h>
#include <string.h>

struct choice {
    const char *word;
    int32_t value;
};

struct option {
    const char *name;
    const char *initial;
    /* Stores the value at `field`, or stores nothing and returns false. */
    bool (*parse)(const struct option *option, const char *value, void *field);
    size_t offset;
    const char *expected; /* for a number, its unit */
    int32_t min, max;
    const struct choice *choices;
};

static bool parse_choice(const struct option *option, const char *value, void *field)
{
    for (const struct choice *choice = option->choices; choice && choice->word; choice++) {
        if (g_ascii_strcasecmp(choice->word, value) == 0) {
            *(int32_t *)field = choice->value;
            return true;
        }
    }
    return false;
}

static bool parse_integer(const struct option *option, const char *value, void *field)
{
    bool negative = *value == '-';
    uint64_t magnitude;

    if (!ibway_parse_number(value + negative, INT32_MAX, &magnitude))
        return parse_choice(option, value, field);

    int32_t number = negative ? -(int32_t)magnitude : (int32_t)magnitude;

    if (number < option->min || number > option->max)
        return false;
    *(int32_t *)field = number;
    return true;
}

static bool parse_switch(const struct option *option, const char *value, void *field)
{
    int32_t number;

    if (!parse_integer(option, value, &number))
        return false;
    *(bool *)field = number != 0;
    return true;
}

static bool parse_path(const struct option *option G_GNUC_UNUSED, const char *value, void *field)
{
    if (!*value || strlen(value) >= IBWAY_OPTION_PATH_SIZE)
        return false;
    g_strlcpy(field, value, IBWAY_OPTION_PATH_SIZE);
    return true;
}

static bool parse_mtu(const struct option *option G_GNUC_UNUSED, const char *value, void *field)
{
    uint64_t bytes;

    if (!ibway_parse_number(value, UINT16_MAX, &bytes) || !ibway_mtu_code((unsigned)bytes))
        return false;
    *(int32_t *)field = ibway_mtu_code((unsigned)bytes);
    return true;
}

static bool parse_rate(const struct option *option G_GNUC_UNUSED, const char *value, void *field)
{
    uint64_t gbps = 0;
    uint8_t code = 0;

    /* ibacm writes 2.5 Gb/s as 2. */
    if (strcmp(value, "2") == 0 || strcmp(value, "2.5") == 0)
        code = ibway_rate_code(2500);
    else if (ibway_parse_number(value, UINT16_MAX, &gbps))
        code = ibway_rate_code((uint32_t)gbps * 1000);
    if (code)
        *(int32_t *)field = code;
    return code != 0;
}

static bool parse_gid(const struct option *option G_GNUC_UNUSED, const char *value, void *field)
{
    struct ibway_addr addr = {0};

    if (g_ascii_strcasecmp(value, "none") != 0 &&
        (!ibway_addr_parse(&addr, value) || addr.type != IBWAY_ADDR_IPV6))
        return false;
    *(struct ibway_gid *)field = ibway_addr_gid(&addr);
    return true;
}

static bool add_range(struct ibway_service_ranges *set, char *text)
{
    char *dash = strchr(text, '-');
    uint64_t low, high;

    if (dash)
        *dash = '\0';
    if (set->count == IBWAY_MAX_SERVICE_RANGES || !ibway_parse_number(text, UINT64_MAX, &low) ||
        !ibway_parse_number(dash ? dash + 1 : text, UINT64_MAX, &high) || low > high)
        return false;
    set->ranges[set->count].low = low;
    set->ranges[set->count++].high = high;
    return true;
}

static bool parse_ranges(const struct option *option G_GNUC_UNUSED, const char *value, void *field)
{
    struct ibway_service_ranges set = {.automatic = g_ascii_strcasecmp(value, "auto") == 0};
    bool valid = *value != '\0';

    if (!set.automatic && g_ascii_strcasecmp(value, "none") != 0) {
        char **parts = g_strsplit(value, ",", IBWAY_MAX_SERVICE_RANGES + 1);

        for (char **part = parts; valid && *part; part++)
            valid = add_range(&set, *part);
        g_strfreev(parts);
    }
    if (valid)
        *(struct ibway_service_ranges *)field = set;
    return valid;
}

/* For an option that is accepted for ibacm's sake, and stores nothing. */
static bool parse_only_choice(const struct option *option, const char *value,
                              void *field G_GNUC_UNUSED)
{
    int32_t ignored;

    return parse_choice(option, value, &ignored);
}

/* "NAME default" or "NAME PREFIX". The built-in provider's name alone says nothing new. */
static bool parse_provider(const struct option *option G_GNUC_UNUSED, const char *value,
                           void *field)
{
    struct ibway_providers *providers = field;
    struct ibway_provider_rule rule = {0};
    const char *space = strchr(value, ' ');
    uint32_t index = 0;

    if (!space || (size_t)(space - value) >= sizeof rule.name)
        return g_ascii_strcasecmp(value, IBWAY_BUILT_IN_PROVIDER) == 0;
    memcpy(rule.name, value, (size_t)(space - value));
    rule.is_default = g_ascii_strcasecmp(space + 1, "default") == 0;
    if (!rule.is_default && !ibway_parse_number(space + 1, UINT64_MAX, &rule.prefix))
        return false;
    while (index < providers->count && (providers->rules[index].is_default != rule.is_default ||
                                        providers->rules[index].prefix != rule.prefix))
        index++;
    if (index == IBWAY_MAX_PROVIDERS)
        return false;
    providers->rules[index] = rule;
    providers->count = MAX(providers->count, index + 1);
    return true;
}

const char *ibway_options_provider(const struct ibway_options *options, uint64_t prefix)
{
    const char *name = IBWAY_BUILT_IN_PROVIDER;

    for (uint32_t i = 0; i < options->providers.count; i++) {
        const struct ibway_provider_rule *rule = &options->providers.rules[i];

        if (rule->is_default)
            name = rule->name;
        else if (rule->prefix == prefix)
            return rule->name;
    }
    return name;
}

/* Cuts the number off "DEVICE:PORT". A device alone gives 0. */
static bool split_port(char *item, uint64_t *number)
{
    char *colon = strchr(item, ':');

    *number = 0;
    if (colon)
        *colon = '\0';
    return *item && (!colon || (ibway_parse_number(colon + 1, UINT8_MAX, number) && *number));
}

static bool parse_ports(const struct option *option, const char *value, void *field)
{
    g_auto(GStrv) items = g_strsplit(value, ",", 0);
    uint64_t number;

    for (char **item = items; *item; item++)
        if (!split_port(*item, &number))
            return false;
    return parse_path(option, value, field);
}

bool ibway_options_exclude_port(const struct ibway_options *options, const char *device,
                                unsigned port_number)
{
    g_auto(GStrv) items = g_strsplit(options->exclude_ports, ",", 0);
    uint64_t number;

    for (char **item = items; *item; item++)
        if (split_port(*item, &number) && g_ascii_strcasecmp(*item, device) == 0 &&
            (!number || number == port_number))
            return true;
    return false;
}

#define AT(field) offsetof(struct ibway_options, field)
#define WORDS(...) .choices = ((const struct choice[]){__VA_ARGS__, {NULL, 0}})
#define NUMBER(field, low, high, unit) parse_integer, AT(field), unit, low, high
#define CHOICE(field, ...) parse_choice, AT(field), WORDS(__VA_ARGS__)
#define PATH(field) parse_path, AT(field), "a path of at most 511 bytes"
#define SWITCH(field) \
    parse_switch, AT(field), "yes or no", 0, INT32_MAX, \
        WORDS({"yes", 1}, {"no", 0}, {"true", 1}, {"false", 0}, {"on", 1}, {"off", 0})

static const struct option option_table[] = {
    {"addr_prot", "acm", parse_only_choice, WORDS({"acm", 0})},
    {"route_prot", "sa",
     CHOICE(resolver.route_prot, {"sa", IBWAY_ROUTE_SA}, {"acm", IBWAY_ROUTE_ACM},
            {"auto", IBWAY_ROUTE_AUTO})},
    {"loopback_prot", "local",
     CHOICE(resolver.loopback_prot, {"local", IBWAY_LOOPBACK_LOCAL},
            {"none", IBWAY_LOOPBACK_NONE})},
    {"reply_route", "request",
     CHOICE(resolver.reply_route, {"request", IBWAY_REPLY_REQUEST}, {"sa", IBWAY_REPLY_SA})},
    {"addr_timeout", "1440", NUMBER(resolver.addr_timeout_minutes, -1, 100000000, " of minutes")},
    {"route_timeout", "-1", NUMBER(resolver.route_timeout_minutes, -1, 100000000, " of minutes")},
    {"timeout", "2000", NUMBER(resolver.timeout_ms, 1, 3600000, " of milliseconds")},
    {"retries", "2", NUMBER(resolver.retries, 0, 1000, "")},
    {"resolve_depth", "32", NUMBER(resolver.resolve_depth, 1, 4096, "")},
    {"sa_depth", "4", NUMBER(resolver.sa_depth, 1, 4096, "")},
    {"send_depth", "32", NUMBER(resolver.send_depth, 1, 4096, "")},
    {"recv_depth", "1024", NUMBER(resolver.recv_depth, 1, 65536, "")},
    {"min_mtu", "2048", parse_mtu, AT(resolver.min_mtu_code), "256, 512, 1024, 2048 or 4096"},
    {"min_rate", "10", parse_rate, AT(resolver.min_rate_code),
     "a link rate in Gb/s, such as 10, 40, 56, 100, 200 or 400"},
    {"verify_interval", "60", NUMBER(resolver.verify_interval_s, 0, 100000000, " of seconds")},
    {"verify_rate", "unlimited", NUMBER(resolver.verify_rate, 0, 1000000, " of checks a minute"),
     WORDS({"unlimited", -1})},
    {"multicast_rate", "500",
     NUMBER(resolver.multicast_rate, 1, 1000000, " of multicasts a second")},
    {"qos_service_ids", "auto", parse_ranges, AT(resolver.qos_service_ids),
     "auto, none, or at most 16 ranges as LOW-HIGH[,...]"},
    {"bulk_fetch", "yes", SWITCH(resolver.bulk_fetch)},
    {"fabric_size", "auto", NUMBER(resolver.fabric_size, 1, IBWAY_MAX_UNICAST_LID, " of ports"),
     WORDS({"auto", 0})},
    {"cache_size", "262144", NUMBER(resolver.cache_size, 4, 16777216, " of peers")},
    {"request_limit", "131072", NUMBER(resolver.request_limit, 1, 16777216, " of lookups")},
    {"ethernet_ports", "no", SWITCH(ethernet_ports)},
    {"sa_gid", "none", parse_gid, AT(resolver.sa_gid), "none, or a GID such as fe80::2:c903:0:1"},
    {"route_preload", "none",
     CHOICE(route_preload, {"none", 0}, {"no", 0}, {"opensm_full_v1", 1}, {"full_opensm_v1", 1})},
    {"route_data_file", "/etc/rdma/ibacm_route.data", PATH(route_data_file)},
    {"addr_preload", "none", CHOICE(addr_preload, {"none", 0}, {"no", 0}, {"acm_hosts", 1})},
    {"addr_data_file", "/etc/rdma/ibacm_hosts.data", PATH(addr_data_file)},
    {"server_mode", "unix",
     CHOICE(server_mode, {"unix", IBWAY_SERVER_UNIX}, {"loop", IBWAY_SERVER_LOOP},
            {"open", IBWAY_SERVER_OPEN})},
    {"server_port", "6125", NUMBER(server_port, 1, UINT16_MAX, "")},
    {"client_request_limit", "1024", NUMBER(client_request_limit, 1, 16777216, " of lookups")},
    {"user_request_limit", "65536", NUMBER(user_request_limit, 1, 16777216, " of lookups")},
    {"user_connection_limit", "16384",
     NUMBER(user_connection_limit, 1, 16777216, " of connections")},
    {"acme_plus_kernel_only", "no", SWITCH(acme_plus_kernel_only)},
    {"support_ips_in_addr_cfg", "0", SWITCH(support_ips_in_addr_cfg)},
    {"log_file", "/var/log/ibacm.log", PATH(log_file)},
    {"log_level", "0", NUMBER(log_level, 0, 2, "")},
    {"lock_file", NULL, PATH(lock_file)},
    {"umad_debug_level", "0", NUMBER(umad_debug_level, 0, 2, "")},
    {"provider", NULL, parse_provider, AT(providers),
     "a name, and then 'default' or a subnet prefix such as 0xfe80000000000000; at most 16 lines"},
    {"provider_lib_path", NULL, PATH(provider_lib_path)},
    {"kernel_queries", "yes", SWITCH(kernel_queries)},
    {"exclude_ports", "none", parse_ports, AT(exclude_ports),
     "none, or devices and ports such as mlx5_1,mlx5_0:2"},
};

const char *ibway_option_name(size_t index)
{
    return index < G_N_ELEMENTS(option_table) ? option_table[index].name : NULL;
}

int64_t option_clamp(const char *name, int64_t number)
{
    for (size_t i = 0; i < G_N_ELEMENTS(option_table); i++)
        if (option_table[i].parse == parse_integer && g_str_equal(option_table[i].name, name))
            return CLAMP(number, option_table[i].min, option_table[i].max);
    return number;
}

static bool holds_valid_number(const struct option *option, int32_t value)
{
    for (const struct choice *choice = option->choices; choice && choice->word; choice++)
        if (choice->value == value)
            return true;
    return option->parse == parse_integer && value >= option->min && value <= option->max;
}

bool options_are_valid(const struct ibway_resolver_options *options)
{
    G_STATIC_ASSERT(offsetof(struct ibway_options, resolver) == 0);

    for (size_t i = 0; i < G_N_ELEMENTS(option_table); i++) {
        const struct option *option = &option_table[i];

        if (option->offset < sizeof *options &&
            (option->parse == parse_integer || option->parse == parse_choice) &&
            !holds_valid_number(option, *(const int32_t *)((const char *)options + option->offset)))
            return false;
    }
    return ibway_mtu_bytes((uint8_t)options->min_mtu_code) &&
           ibway_rate_mbps((uint8_t)options->min_rate_code) &&
           options->qos_service_ids.count <= IBWAY_MAX_SERVICE_RANGES;
}

static bool store(struct ibway_options *options, const struct option *option, const char *value)
{
    return option->parse(option, value, (char *)options + option->offset);
}

void ibway_options_init(struct ibway_options *options)
{
    memset(options, 0, sizeof(*options));
    for (size_t i = 0; i < G_N_ELEMENTS(option_table); i++)
        if (option_table[i].initial)
            store(options, &option_table[i], option_table[i].initial);
}

static void report_bad_value(const struct option *option, const char *value, unsigned line,
                             struct ibway_problems *problems)
{
    struct ibway_nearest nearest = {.word = value ? value : ""};
    bool listed = option->parse == parse_integer || !option->expected;
    GString *expected = g_string_new(listed ? NULL : option->expected);

    if (option->parse == parse_integer)
        g_string_printf(expected, "a whole number%s from %d to %d", option->expected, option->min,
                        option->max);
    for (const struct choice *choice = option->choices; choice && choice->word; choice++) {
        ibway_nearest_offer(&nearest, choice->word);
        if (listed && expected->len)
            g_string_append(expected, choice[1].word ? ", " : " or ");
        if (listed)
            g_string_append(expected, choice->word);
    }

    if (value)
        ibway_problems_add(problems, line, IBWAY_PROBLEM_ERROR,
                           "bad value '%s' for %s: expected %s%s", value, option->name,
                           expected->str, ibway_nearest_hint(&nearest));
    else
        ibway_problems_add(problems, line, IBWAY_PROBLEM_ERROR, "%s needs a value: expected %s",
                           option->name, expected->str);
    g_string_free(expected, TRUE);
}

bool ibway_options_set(struct ibway_options *options, const char *name, const char *value,
                       unsigned line, struct ibway_problems *problems)
{
    struct ibway_nearest nearest = {.word = name};

    for (size_t i = 0; i < G_N_ELEMENTS(option_table); i++) {
        if (g_ascii_strcasecmp(option_table[i].name, name) != 0)
            continue;
        if (value && store(options, &option_table[i], value))
            return true;
        report_bad_value(&option_table[i], value, line, problems);
        return false;
    }

    for (size_t i = 0; i < G_N_ELEMENTS(option_table); i++)
        ibway_nearest_offer(&nearest, option_table[i].name);
    ibway_problems_add(problems, line, IBWAY_PROBLEM_WARNING, "unknown option '%s'%s", name,
                       ibway_nearest_hint(&nearest));
    return false;
}
