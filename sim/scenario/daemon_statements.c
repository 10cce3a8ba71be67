/* The timed statements that a driver performs: lookups, daemons and expectations. */
#include "sim/scenario/grammar.h"

#include <string.h>

#define MAX_INJECTED_SIZE 4096
/* As many lookups as `ibwayctl warm` starts with. */
#define WARM_WINDOW 64

static bool parse_resolve(struct parser *parser, struct statement *statement)
{
    /* In the order of enum ibway_addr_type. */
    static const char *const types[] = {"name", "ipv4", "ipv6", "gid", "lid", NULL};
    enum {
        PKEY,
        QOS,
        SERVICE,
        TCLASS,
        PORT,
        WINDOW,
        REPEAT,
        GID_INDEX,
        USER,
        NODELAY,
        QUERY_SA,
        KERNEL,
        WARM
    };
    struct setting settings[] = {
        [PKEY] = {"pkey", SETTING_PKEY},
        [QOS] = {"qos", SETTING_NUMBER, 0, MAX_QOS_CLASS},
        [SERVICE] = {"service", SETTING_NUMBER, 0, UINT64_MAX},
        [TCLASS] = {"tclass", SETTING_NUMBER, 0, UINT8_MAX},
        [PORT] = {"port", SETTING_NUMBER, 1, UINT16_MAX},
        [WINDOW] = {"window", SETTING_NUMBER, 1, UINT32_MAX},
        [REPEAT] = {"repeat", SETTING_NUMBER, 1, SCENARIO_MAX_REQUESTS, .value = 1},
        [GID_INDEX] = {"gid-index", SETTING_NUMBER, 0, FABRIC_MAX_GIDS - 1},
        [USER] = {"user", SETTING_NUMBER, 0, IBWAY_OWNER_KERNEL - 1},
        [KERNEL] = {"kernel", SETTING_FLAG},
        [NODELAY] = {"nodelay", SETTING_FLAG},
        [QUERY_SA] = {"query-sa", SETTING_FLAG},
        [WARM] = {"warm", SETTING_FLAG},
    };
    unsigned type = UINT_MAX;

    if (!take_targets(parser, &statement->targets) ||
        !take_settings(parser, settings, G_N_ELEMENTS(settings)))
        return false;
    if (take_if(parser, "by") && (!take_choice(parser, "a type of address", types, &type) ||
                                  !take_settings(parser, settings, G_N_ELEMENTS(settings))))
        return false;
    statement->resolve.kernel = settings[KERNEL].value;
    statement->resolve.gid_index = (uint8_t)settings[GID_INDEX].value;
    statement->resolve.by = type != UINT_MAX            ? IBWAY_ADDR_NAME + type
                            : statement->resolve.kernel ? IBWAY_ADDR_GID
                                                        : IBWAY_ADDR_NAME;
    if (statement->resolve.kernel &&
        (settings[NODELAY].value || settings[QUERY_SA].value ||
         (statement->targets.type == TARGETS_LITERAL ? statement->targets.literal.type
                                                     : statement->resolve.by) != IBWAY_ADDR_GID))
        return parse_fail(parser, "the kernel asks only by GID, and with no nodelay or query-sa");
    if (statement->resolve.kernel && settings[USER].text)
        return parse_fail(parser, "the kernel is a user of its own, so leave out user=");
    if (statement->targets.type == TARGETS_UNKNOWN && statement->resolve.by == IBWAY_ADDR_LID)
        return parse_fail(parser, "unknown addresses are names, IP addresses or GIDs");
    statement->resolve.user = (uint32_t)settings[USER].value;
    if (parser->scenario)
        parser->scenario->has_users |= statement->resolve.user || statement->resolve.kernel;
    statement->resolve.flags = (settings[NODELAY].text ? IBWAY_LOOKUP_NODELAY : 0) |
                               (settings[QUERY_SA].text ? IBWAY_LOOKUP_QUERY_SA : 0);
    statement->resolve.window = (uint32_t)settings[WINDOW].value;
    statement->resolve.warm = settings[WARM].value;
    if (statement->resolve.warm && !statement->resolve.window)
        statement->resolve.window = WARM_WINDOW;
    statement->resolve.repeat = (uint32_t)settings[REPEAT].value;
    statement->resolve.port = (uint32_t)settings[PORT].value;
    statement->resolve.service_id = settings[SERVICE].value;
    statement->resolve.pkey = (uint16_t)settings[PKEY].value;
    statement->resolve.qos_class = (uint16_t)settings[QOS].value;
    statement->resolve.traffic_class = (uint8_t)settings[TCLASS].value;
    return check_port(parser, settings[PORT].value) &&
           take_new_label(parser, settings[REPEAT].value * statement->hosts.count *
                                      statement->targets.count);
}

static bool parse_upgrade(struct parser *parser G_GNUC_UNUSED, struct statement *statement)
{
    statement->keeps_cache = true;
    return true;
}

static bool parse_pause(struct parser *parser, struct statement *statement)
{
    return take_duration(parser, &statement->duration_ns);
}

static bool parse_inject(struct parser *parser, struct statement *statement)
{
    const char *hex = take_word(parser, "the packet");

    if (!hex)
        return false;
    if (g_ascii_strncasecmp(hex, "0x", 2) == 0)
        hex += 2;

    size_t digits = strspn(hex, "0123456789abcdefABCDEF");

    if (hex[digits] || digits == 0 || digits % 2 || digits / 2 > MAX_INJECTED_SIZE)
        return parse_fail(parser, "a packet is from 1 to %d pairs of hexadecimal digits",
                          MAX_INJECTED_SIZE);

    uint8_t *bytes = statement->extra = g_malloc(digits / 2);

    for (size_t i = 0; i < digits / 2; i++)
        bytes[i] =
            (uint8_t)(g_ascii_xdigit_value(hex[2 * i]) << 4 | g_ascii_xdigit_value(hex[2 * i + 1]));
    statement->inject.bytes = bytes;
    statement->inject.size = digits / 2;
    if (!take_keyword(parser, "to") || !take_hosts(parser, &statement->targets.hosts))
        return false;
    statement->targets.count = statement->targets.hosts.count;
    return true;
}

static bool take_comparison(struct parser *parser, struct statement *statement)
{
    unsigned comparison;

    if (!take_choice(parser, "a comparison", comparison_words, &comparison))
        return false;
    statement->counter.comparison = (enum comparison)comparison;
    return take_number(parser, "the count", 0, UINT64_MAX, &statement->counter.value);
}

static bool parse_expect_counter(struct parser *parser, struct statement *statement)
{
    return take_choice(parser, "a counter", run_counter_words, &statement->counter.which) &&
           take_comparison(parser, statement);
}

static bool parse_expect_host_counter(struct parser *parser, struct statement *statement)
{
    const char *names[IBWAY_COUNTER_COUNT + 1] = {0};

    for (unsigned i = 0; i < IBWAY_COUNTER_COUNT; i++)
        names[i] = ibway_counter_info(i)->name;
    return take_hosts(parser, &statement->hosts) && take_keyword(parser, "counter") &&
           take_choice(parser, "a daemon's counter", names, &statement->counter.which) &&
           take_comparison(parser, statement);
}

static bool parse_expect_state(struct parser *parser, struct statement *statement)
{
    const char *names[IBWAY_STATE_READY + 2] = {0};
    unsigned state;

    for (state = 0; state <= IBWAY_STATE_READY; state++)
        names[state] = ibway_state_name(state);
    if (!take_hosts(parser, &statement->hosts) || !take_keyword(parser, "state") ||
        !take_one_host(parser, &statement->targets.hosts) ||
        !take_choice(parser, "a state", names, &state))
        return false;
    statement->targets.count = 1;
    statement->state = (enum ibway_state)state;
    return true;
}

static bool parse_expect_path(struct parser *parser, struct statement *statement)
{
    struct setting settings[PATH_KEY_COUNT];

    for (unsigned key = 0; key < PATH_KEY_COUNT; key++)
        settings[key] =
            (struct setting){path_key_words[key], key == PATH_PKEY ? SETTING_PKEY : SETTING_NUMBER,
                             0, key == PATH_SLID || key == PATH_DLID ? UINT16_MAX : 63};
    if (!take_label(parser) || !take_keyword(parser, "path") ||
        !take_settings(parser, settings, PATH_KEY_COUNT))
        return false;
    for (unsigned key = 0; key < PATH_KEY_COUNT; key++) {
        statement->path.given |= (settings[key].text ? 1U : 0) << key;
        statement->path.values[key] = (uint16_t)settings[key].value;
    }
    return statement->path.given || parse_misused(parser, "a field to compare is missing");
}

static bool parse_expect_outcome(struct parser *parser, struct statement *statement)
{
    static const char *const limits[] = {"within", "at-least", NULL};
    unsigned choice;

    if (!take_label(parser) || !take_choice(parser, "an outcome", outcome_words, &choice))
        return false;
    statement->outcome.expected = (enum outcome)choice;
    statement->outcome.within_ns = IBWAY_NEVER;
    statement->outcome.at_least_ppm = FABRIC_CERTAIN;
    while (*parser->words) {
        const char *word = take_choice(parser, "a limit", limits, &choice)
                               ? take_word(parser, "the limit's value")
                               : NULL;

        if (!word || !(choice ? read_percent(parser, word, &statement->outcome.at_least_ppm)
                              : read_duration(parser, word, &statement->outcome.within_ns)))
            return false;
    }
    return true;
}

/* By enum statement_type, from STATEMENT_EXPECT_OUTCOME. */
static const struct statement_form expectations[] = {
    {SUBJECT_NONE, "expect", "LABEL OUTCOME [within DURATION] [at-least P%]",
     STATEMENT_EXPECT_OUTCOME, parse_expect_outcome},
    {SUBJECT_NONE, "expect", "LABEL path KEY=VALUE...", STATEMENT_EXPECT_PATH, parse_expect_path},
    {SUBJECT_NONE, "expect", "HOSTS state HOST STATE", STATEMENT_EXPECT_STATE, parse_expect_state},
    {SUBJECT_NONE, "expect", "COUNTER <=|==|>= N", STATEMENT_EXPECT_COUNTER, parse_expect_counter},
    {SUBJECT_NONE, "expect", "HOSTS counter NAME <=|==|>= N", STATEMENT_EXPECT_HOST_COUNTER,
     parse_expect_host_counter},
};

/* The second word tells the forms apart; a misspelt one is reported by the form nearest to it. */
static enum statement_type expectation_type(const char *second)
{
    struct ibway_nearest nearest = {.word = second};

    if (strspn(second, "<=>!") > 0)
        return STATEMENT_EXPECT_COUNTER;
    ibway_nearest_offer(&nearest, "path");
    ibway_nearest_offer(&nearest, "state");
    ibway_nearest_offer(&nearest, "counter");
    for (size_t i = 0; outcome_words[i]; i++)
        ibway_nearest_offer(&nearest, outcome_words[i]);
    return word_is(nearest.best, "path")      ? STATEMENT_EXPECT_PATH
           : word_is(nearest.best, "state")   ? STATEMENT_EXPECT_STATE
           : word_is(nearest.best, "counter") ? STATEMENT_EXPECT_HOST_COUNTER
                                              : STATEMENT_EXPECT_OUTCOME;
}

static bool parse_expect(struct parser *parser, struct statement *statement)
{
    if (!parser->words[0] || !parser->words[1])
        return parse_misused(parser, "too few words");
    statement->type = expectation_type(parser->words[1]);
    statement->form = &expectations[statement->type - STATEMENT_EXPECT_OUTCOME];
    return statement->form->parse(parser, statement);
}

const struct statement_form daemon_statements[] = {
    {SUBJECT_HOSTS, "resolve",
     "TARGETS [by name|ipv4|ipv6|gid|lid] [pkey=P] [qos=N] [service=ID] [tclass=N] [port=N] "
     "[gid-index=N] [nodelay] [query-sa] [kernel|user=UID] [warm] [window=N] [repeat=N] "
     "as LABEL",
     STATEMENT_RESOLVE, parse_resolve},
    {SUBJECT_HOSTS, "daemon stop", "", STATEMENT_DAEMON_STOP},
    {SUBJECT_HOSTS, "daemon start", "", STATEMENT_DAEMON_START},
    {SUBJECT_HOSTS, "daemon restart", "", STATEMENT_DAEMON_RESTART},
    {SUBJECT_HOSTS, "daemon upgrade", "", STATEMENT_DAEMON_RESTART, parse_upgrade},
    {SUBJECT_HOSTS, "daemon flush", "", STATEMENT_DAEMON_FLUSH},
    {SUBJECT_HOSTS, "daemon reload", "", STATEMENT_DAEMON_RELOAD},
    {SUBJECT_HOSTS, "daemon pause", "DURATION", STATEMENT_DAEMON_PAUSE, parse_pause},
    {SUBJECT_HOSTS, "set", "OPTION VALUE", STATEMENT_SET, take_option},
    {SUBJECT_HOSTS, "inject", "HEX to HOSTS", STATEMENT_INJECT, parse_inject},
    {SUBJECT_NONE, "expect", "LABEL OUTCOME, HOSTS state HOST STATE, or COUNTER <=|==|>= N",
     STATEMENT_EXPECT_OUTCOME, parse_expect},
    {0},
};
