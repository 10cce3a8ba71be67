/* The timed statements about connections. */
#include "sim/scenario/connection_statements.h"

#include "sim/scenario/grammar.h"

const char *connection_counter_name(enum connection_counter counter)
{
    static const char *const others[] = {"connected", "remembered", "duplicates", "reason"};

    if (counter < CONNECTION_COUNTER_MESSAGES)
        return ibway_connection_event_name((enum ibway_connection_event_type)counter);
    if (counter < CONNECTION_COUNTER_CONNECTED)
        return packet_kind_name(PACKET_CM_REQ + (counter - CONNECTION_COUNTER_MESSAGES));
    return others[counter - CONNECTION_COUNTER_CONNECTED];
}

/* One of the counters from `first` up to, but not including, `end`. */
static bool take_counter(struct parser *parser, const char *what, unsigned first, unsigned end,
                         unsigned *offset)
{
    const char *words[CONNECTION_COUNTER_COUNT + 1] = {0};

    for (unsigned counter = first; counter < end; counter++)
        words[counter - first] = connection_counter_name(counter);
    return take_choice(parser, what, words, offset);
}

static struct connection_statement *begin(struct statement *statement)
{
    struct connection_statement *connection = g_new0(struct connection_statement, 1);

    connection->verb = (enum connection_verb)statement->form->variant;
    return statement->extra = connection;
}

static bool parse_bare(struct parser *parser G_GNUC_UNUSED, struct statement *statement)
{
    begin(statement);
    return true;
}

static bool parse_label(struct parser *parser, struct statement *statement)
{
    begin(statement);
    return take_label(parser);
}

static bool parse_service(struct parser *parser, struct statement *statement)
{
    return take_number(parser, "the service ID", 0, UINT64_MAX, &begin(statement)->service_id);
}

static bool parse_listen(struct parser *parser, struct statement *statement)
{
    enum { REJECT, AFTER, MASK, BACKLOG, HAND_OFF };
    struct setting settings[] = {
        [REJECT] = {"reject", SETTING_FLAG},
        [AFTER] = {"after", SETTING_DURATION},
        [MASK] = {"mask", SETTING_NUMBER, 1, UINT64_MAX},
        [BACKLOG] = {"backlog", SETTING_NUMBER, 1, UINT32_MAX},
        [HAND_OFF] = {"hand-off", SETTING_NUMBER, 0, UINT64_MAX},
    };

    if (!parse_service(parser, statement) ||
        !take_settings(parser, settings, G_N_ELEMENTS(settings)))
        return false;

    struct connection_statement *own = statement->extra;

    own->listen.reject = settings[REJECT].value;
    own->listen.after_ns = settings[AFTER].value;
    own->listen.mask = settings[MASK].value;
    own->listen.backlog = (uint32_t)settings[BACKLOG].value;
    own->listen.hands_off = settings[HAND_OFF].text != NULL;
    own->listen.hand_off_to = settings[HAND_OFF].value;
    return true;
}

static bool parse_connect(struct parser *parser, struct statement *statement)
{
    enum { SERVICE, PKEY, TIMEOUT, PEER, ALTERNATE };
    struct setting settings[] = {
        [SERVICE] = {"service", SETTING_NUMBER, 0, UINT64_MAX, .required = true},
        [PKEY] = {"pkey", SETTING_PKEY},
        [TIMEOUT] = {"timeout", SETTING_DURATION},
        [PEER] = {"peer", SETTING_FLAG},
        [ALTERNATE] = {"alternate", SETTING_FLAG},
    };
    struct connection_statement *own = begin(statement);
    bool locate = word_is(statement->form->verb, "locate");

    if (!take_targets(parser, &statement->targets) ||
        !take_settings(parser, settings, locate ? PEER : G_N_ELEMENTS(settings)) ||
        !take_new_label(parser, (uint64_t)statement->hosts.count * statement->targets.count))
        return false;
    own->service_id = settings[SERVICE].value;
    own->connect.mode = locate                 ? IBWAY_CONNECT_LOCATE
                        : settings[PEER].value ? IBWAY_CONNECT_PEER
                                               : IBWAY_CONNECT_CLIENT;
    statement->resolve.by = IBWAY_ADDR_NAME;
    statement->resolve.port = 1;
    statement->resolve.service_id = own->service_id;
    statement->resolve.pkey = (uint16_t)settings[PKEY].value;
    own->connect.timeout_ns = settings[TIMEOUT].value;
    own->connect.alternate = settings[ALTERNATE].value;
    return true;
}

static bool parse_disconnect(struct parser *parser, struct statement *statement)
{
    enum { PASSIVE, BOTH, ABRUPT, FREE };
    struct setting flags[] = {{"passive"}, {"both"}, {"abrupt"}, {"free"}};

    if (!parse_label(parser, statement) || !take_settings(parser, flags, G_N_ELEMENTS(flags)))
        return false;

    struct connection_statement *own = statement->extra;

    own->disconnect.active = flags[BOTH].value || !flags[PASSIVE].value;
    own->disconnect.passive = flags[BOTH].value || flags[PASSIVE].value;
    own->disconnect.abrupt = flags[ABRUPT].value;
    own->disconnect.free = flags[FREE].value;
    return true;
}

static bool parse_adapter(struct parser *parser, struct statement *statement)
{
    struct setting settings[] = {{"delay", SETTING_DURATION},
                                 {"fail", SETTING_NUMBER, 0, UINT32_MAX}};
    struct connection_statement *own = begin(statement);

    if (!take_settings(parser, settings, G_N_ELEMENTS(settings)))
        return false;
    own->adapter.delay_ns = settings[0].value;
    own->adapter.failures = (uint32_t)settings[1].value;
    return true;
}

static bool parse_detour(struct parser *parser, struct statement *statement)
{
    struct connection_statement *own = begin(statement);
    unsigned offset;

    if (!take_counter(parser, "a CM message", CONNECTION_COUNTER_MESSAGES,
                      CONNECTION_COUNTER_CONNECTED, &offset))
        return false;
    own->detour.kind = IBWAY_CM_REQ + offset;
    return take_duration(parser, &own->detour.ns);
}

static bool parse_expect(struct parser *parser, struct statement *statement)
{
    unsigned comparison;

    begin(statement);
    if (!take_counter(parser, "a counter of connections", 0, CONNECTION_COUNTER_COUNT,
                      &statement->counter.which) ||
        !take_choice(parser, "a comparison", comparison_words, &comparison))
        return false;
    statement->counter.comparison = comparison;
    return take_number(parser, "the count", 0, UINT64_MAX, &statement->counter.value);
}

#define ROW(subject, verb, arguments, parse, variant) \
    { \
        SUBJECT_##subject, verb, arguments, STATEMENT_CONNECTION, parse, NULL, \
            CONNECTION_##variant \
    }

const struct statement_form connection_statements[] = {
    ROW(HOSTS, "listen", "SERVICE [reject] [after=DURATION] [mask=M] [backlog=N] [hand-off=ID]",
        parse_listen, LISTEN),
    ROW(HOSTS, "unlisten", "SERVICE", parse_service, UNLISTEN),
    ROW(HOSTS, "connect",
        "TARGETS service=ID [pkey=P] [timeout=DURATION] [peer] [alternate] as LABEL", parse_connect,
        CONNECT),
    ROW(HOSTS, "locate", "TARGETS service=ID [pkey=P] [timeout=DURATION] as LABEL", parse_connect,
        CONNECT),
    ROW(NONE, "disconnect", "LABEL [passive|both] [abrupt] [free]", parse_disconnect, DISCONNECT),
    ROW(NONE, "cm send", "LABEL", parse_label, SEND),
    ROW(NONE, "cm reroute", "LABEL", parse_label, REROUTE),
    ROW(NONE, "cm migrate", "LABEL", parse_label, MIGRATE),
    ROW(HOSTS, "cm restart", "", parse_bare, RESTART),
    ROW(HOSTS, "cm adapter", "[delay=DURATION] [fail=N]", parse_adapter, ADAPTER),
    ROW(NONE, "cm delay", "KIND DURATION", parse_detour, DELAY),
    ROW(NONE, "cm duplicate", "KIND DURATION", parse_detour, DUPLICATE),
    ROW(NONE, "cm expect", "COUNTER <=|==|>= N", parse_expect, EXPECT),
    {0},
};
