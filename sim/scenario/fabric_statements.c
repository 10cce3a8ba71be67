/* The timed statements that change the fabric: how each is read, and what it does. */
#include "sim/input.h"
#include "sim/scenario/grammar.h"

#include <string.h>

#define KIND(kind) (1U << PACKET_##kind)
#define UNCHANGED UINT64_MAX

static struct fabric_port *main_port(struct fabric_host *host)
{
    for (uint32_t i = 0; i < host->port_count; i++)
        if (!host->ports[i].ethernet)
            return &host->ports[i];
    return host->ports;
}

static bool parse_port_number(struct parser *parser, struct statement *statement)
{
    uint64_t ordinal = 0;

    if (*parser->words && !take_number(parser, "the port", 1, UINT16_MAX, &ordinal))
        return false;
    statement->fault.port = (uint32_t)ordinal;
    return check_port(parser, ordinal);
}

static bool is_chosen(const struct statement *statement, const struct fabric_port *port)
{
    return !statement->fault.port || statement->fault.port == port->ordinal;
}

static APPLY(apply_port_state)
{
    for (struct fabric_port *port = host->ports; port < host->ports + host->port_count; port++)
        if (is_chosen(statement, port))
            fabric_set_port_active(fabric, port, statement->form->variant);
    return true;
}

static bool parse_port_event(struct parser *parser, struct statement *statement)
{
    /* In the order of enum ibway_port_prompt. */
    static const char *const events[] = {"active", "error", "lid",        "gid",
                                         "pkey",   "sm",    "reregister", NULL};

    return take_choice(parser, "a port event", events, &statement->fault.choice) &&
           parse_port_number(parser, statement);
}

static APPLY(apply_port_event)
{
    for (struct fabric_port *port = host->ports; port < host->ports + host->port_count; port++)
        if (is_chosen(statement, port))
            fabric_raise(fabric, port, IBWAY_PROMPT_PORT_ACTIVE + statement->fault.choice);
    return true;
}

static bool parse_events(struct parser *parser, struct statement *statement)
{
    struct setting settings[] = {{"duplicate", SETTING_PERCENT}, {"delay", SETTING_TEXT}};

    if (!take_settings(parser, settings, G_N_ELEMENTS(settings)))
        return false;
    statement->fault.choice = (uint32_t)settings[0].value;
    return !settings[1].text || read_delay(parser, settings[1].text, &statement->fault.delay);
}

static APPLY(apply_events)
{
    fabric_impairments(fabric)->event_duplicate_ppm = statement->fault.choice;
    fabric_impairments(fabric)->event_delay = statement->fault.delay;
    return true;
}

static APPLY(apply_qp_error)
{
    fabric_fail_queue_pairs(fabric, host);
    return true;
}

static bool parse_count(struct parser *parser, struct statement *statement)
{
    statement->fault.number = FABRIC_ALWAYS;
    return take_if(parser, "all") ||
           take_number(parser, "the count", 0, UINT32_MAX, &statement->fault.number);
}

static APPLY(apply_send_failures)
{
    fabric_fail_sends(host, statement->fault.number);
    return true;
}

static APPLY(apply_handle_failures)
{
    fabric_fail_handles(host, statement->fault.number);
    return true;
}

static APPLY(apply_umad_failures)
{
    fabric_fail_mads(host, statement->fault.number);
    return true;
}

static bool parse_lid(struct parser *parser, struct statement *statement)
{
    return take_number(parser, "the LID", 1, IBWAY_MAX_UNICAST_LID, &statement->fault.number);
}

static APPLY(apply_lid)
{
    return fabric_set_lid(fabric, main_port(host), (uint16_t)statement->fault.number, error);
}

static bool parse_swap(struct parser *parser, struct statement *statement)
{
    return take_one_host(parser, &statement->targets.hosts);
}

static APPLY(apply_swap)
{
    struct fabric_host *other = fabric_host(fabric, host_set_at(&statement->targets.hosts, 0));

    return fabric_swap_lids(fabric, main_port(host), main_port(other), error);
}

static bool parse_guid(struct parser *parser, struct statement *statement)
{
    return take_guid(parser, &statement->fault.number);
}

static APPLY(apply_guid)
{
    return fabric_set_guid(fabric, main_port(host), statement->fault.number, error);
}

static bool parse_address(struct parser *parser, struct statement *statement)
{
    struct setting settings[] = {{"port", SETTING_NUMBER, 1, UINT16_MAX}, {"pkey", SETTING_PKEY}};
    struct ibway_addr *addr = &statement->targets.literal;
    const char *word = take_word(parser, "the IP address");

    if (!word)
        return false;
    if (!ibway_addr_parse(addr, word) || !ibway_addr_is_ip(addr))
        return parse_fail(parser, "'%.80s' is not an IP address", word);
    if (statement->form->variant && !take_settings(parser, settings, G_N_ELEMENTS(settings)))
        return false;
    statement->fault.port = (uint32_t)settings[0].value;
    statement->fault.pkey = (uint16_t)settings[1].value;
    return check_port(parser, statement->fault.port);
}

static struct fabric_port *port_for_address(const struct statement *statement,
                                            struct fabric_host *host)
{
    return statement->fault.port ? &host->ports[statement->fault.port - 1] : main_port(host);
}

static APPLY(apply_address)
{
    const struct ibway_addr *addr = &statement->targets.literal;

    if (!statement->form->variant)
        return fabric_remove_address(fabric, host, addr, error);
    return fabric_add_address(fabric, port_for_address(statement, host), addr,
                              statement->fault.pkey, error);
}

static APPLY(apply_claim)
{
    return fabric_claim_address(fabric, port_for_address(statement, host),
                                &statement->targets.literal, statement->fault.pkey, error);
}

static bool parse_partition(struct parser *parser, struct statement *statement)
{
    const char *word = take_word(parser, "the partition key");

    if (!word || !read_pkey(parser, word, &statement->fault.pkey))
        return false;
    statement->fault.pkey |= IBWAY_PKEY_FULL;
    if (statement->form->variant && take_if(parser, "limited"))
        statement->fault.pkey &= IBWAY_PKEY_DEFAULT;
    return true;
}

static APPLY(apply_partition)
{
    for (struct fabric_port *port = host->ports; port < host->ports + host->port_count; port++) {
        if (!statement->form->variant)
            fabric_remove_pkey(fabric, port, statement->fault.pkey);
        else if (!fabric_add_pkey(fabric, port, statement->fault.pkey))
            return input_fail(error, "the partition table of %s is full", host->name);
    }
    return true;
}

static APPLY(apply_sa_state)
{
    FOR_EACH_SUBNET(subnet)
        fabric_set_sa_down(subnet, statement->form->variant);
    return true;
}

bool parse_sa_costs(struct parser *parser, struct statement *statement)
{
    struct setting settings[] = {
        {"query", SETTING_DURATION, .value = UNCHANGED},
        {"record", SETTING_DURATION, .value = UNCHANGED},
        {"segment", SETTING_DURATION, .value = UNCHANGED},
        {"queue", SETTING_DURATION, .value = UNCHANGED},
        {"tables", SETTING_TEXT},
    };
    struct ibway_nearest nearest = {.word = *parser->words};

    if (nearest.word && !strchr(nearest.word, '=')) {
        ibway_nearest_offer(&nearest, "down");
        ibway_nearest_offer(&nearest, "up");
    }
    if (nearest.best && word_is(nearest.word, nearest.best))
        return parse_fail(parser, "this statement needs a time before it, such as 0s");
    if (nearest.best)
        return parse_fail(parser, "'%.80s' cannot follow 'sa'%s", nearest.word,
                          ibway_nearest_hint(&nearest));
    if (!take_settings(parser, settings, G_N_ELEMENTS(settings)))
        return false;
    /* So that the cost of a million records fits the clock. */
    for (size_t i = 0; i < 3; i++)
        if (settings[i].text && settings[i].value > IBWAY_MINUTE)
            return parse_fail(parser, "the cost of a %s is at most 1m", settings[i].key);

    const char *tables = settings[4].text;
    struct sa_costs costs = {settings[0].value, settings[1].value, settings[2].value,
                             settings[3].value, word_is(tables, "drop")};

    if (tables && !costs.drops_tables && !word_is(tables, "answer"))
        return parse_fail(parser, "tables= is 'drop' or 'answer', and not '%.80s'", tables);
    statement->fault.choice = tables != NULL;
    statement->extra = g_memdup2(&costs, sizeof costs);
    return true;
}

static void update(uint64_t *cost, uint64_t given)
{
    if (given != UNCHANGED)
        *cost = given;
}

APPLY(apply_sa_costs)
{
    const struct sa_costs *given = statement->extra;
    struct sa_costs *costs = fabric_sa_costs(fabric);

    update(&costs->query_ns, given->query_ns);
    update(&costs->record_ns, given->record_ns);
    update(&costs->segment_ns, given->segment_ns);
    update(&costs->queue_ns, given->queue_ns);
    if (statement->fault.choice)
        costs->drops_tables = given->drops_tables;
    return true;
}

static bool parse_sm_restart(struct parser *parser, struct statement *statement)
{
    statement->fault.choice = take_if(parser, "new-lids");
    if (!take_subnets(parser, statement))
        return false;

    struct setting new_lids = {"new-lids", SETTING_FLAG};
    bool ok = take_settings(parser, &new_lids, 1);

    statement->fault.choice |= (uint32_t)new_lids.value;
    return ok;
}

static APPLY(apply_sm_restart)
{
    FOR_EACH_SUBNET(subnet)
        fabric_restart_sm(subnet, statement->fault.choice);
    return true;
}

static APPLY(apply_sm_failover)
{
    FOR_EACH_SUBNET(subnet)
        fabric_fail_over_sm(subnet);
    return true;
}

static bool parse_chance(struct parser *parser, struct statement *statement)
{
    const char *word = take_word(parser, "the percentage");

    return word && read_percent(parser, word, &statement->fault.choice);
}

static APPLY(apply_loss)
{
    fabric_impairments(fabric)->loss_ppm = statement->fault.choice;
    return true;
}

static APPLY(apply_duplicate)
{
    fabric_impairments(fabric)->duplicate_ppm = statement->fault.choice;
    return true;
}

static bool parse_delay(struct parser *parser, struct statement *statement)
{
    char *word = take_word(parser, "the range");

    return word && read_delay(parser, word, &statement->fault.delay);
}

static APPLY(apply_delay)
{
    fabric_impairments(fabric)->delay = statement->fault.delay;
    return true;
}

/* A table is one kind of path query, and an announcement one kind of address request. */
static bool take_kinds(struct parser *parser, uint32_t *kinds)
{
    const char *names[PACKET_KIND_COUNT + 1] = {[PACKET_OTHER] = "addr-request"};
    unsigned kind;

    for (kind = PACKET_OTHER + 1; kind < PACKET_KIND_COUNT; kind++)
        names[kind] = packet_kind_name(kind);
    if (!take_choice(parser, "a kind of packet", names, &kind))
        return false;
    *kinds = kind == PACKET_OTHER           ? KIND(ADDR_QUERY) | KIND(ANNOUNCEMENT)
             : kind == PACKET_PATH_QUERY    ? KIND(PATH_QUERY) | KIND(TABLE_QUERY)
             : kind == PACKET_PATH_RESPONSE ? KIND(PATH_RESPONSE) | KIND(TABLE_RESPONSE)
                                            : 1U << kind;
    return true;
}

/* `targets.count` tells a `to` that names no host from none at all. */
static bool parse_drop(struct parser *parser, struct statement *statement)
{
    if (!parse_count(parser, statement) || !take_kinds(parser, &statement->fault.choice))
        return false;
    statement->targets.count = take_if(parser, "to");
    return !statement->targets.count || take_hosts(parser, &statement->targets.hosts);
}

static APPLY(apply_drop)
{
    fabric_drop_next(fabric, statement->fault.number, statement->fault.choice,
                     statement->targets.count ? &statement->targets.hosts : NULL);
    return true;
}

static bool parse_truncate(struct parser *parser, struct statement *statement)
{
    return parse_count(parser, statement) && take_keyword(parser, "table-response");
}

static APPLY(apply_truncate)
{
    fabric_truncate_tables(fabric, statement->fault.number);
    return true;
}

#define ROW(subject, verb, arguments, ...) \
    { \
        SUBJECT_##subject, verb, arguments, STATEMENT_FABRIC, __VA_ARGS__ \
    }

const struct statement_form fabric_statements[] = {
    ROW(HOSTS, "port down", "[N]", parse_port_number, apply_port_state, false),
    ROW(HOSTS, "port up", "[N]", parse_port_number, apply_port_state, true),
    ROW(HOSTS, "port event", "active|error|lid|gid|pkey|sm|reregister [N]", parse_port_event,
        apply_port_event),
    ROW(NONE, "events", "[duplicate=P%] [delay=MIN..MAX]", parse_events, apply_events),
    ROW(HOSTS, "qp error", "", NULL, apply_qp_error),
    ROW(HOSTS, "send fail", "N|all", parse_count, apply_send_failures),
    ROW(HOSTS, "handle fail", "N|all", parse_count, apply_handle_failures),
    ROW(HOSTS, "umad fail", "N|all", parse_count, apply_umad_failures),
    ROW(HOST, "lid", "N", parse_lid, apply_lid),
    ROW(HOST, "swap-lid", "HOST", parse_swap, apply_swap),
    ROW(HOST, "guid", "GUID", parse_guid, apply_guid),
    ROW(HOST, "address add", "IP [port=N] [pkey=P]", parse_address, apply_address, true),
    ROW(HOST, "address remove", "IP", parse_address, apply_address, false),
    ROW(HOST, "address claim", "IP [port=N] [pkey=P]", parse_address, apply_claim, true),
    ROW(HOSTS, "partition add", "PKEY [limited]", parse_partition, apply_partition, true),
    ROW(HOSTS, "partition remove", "PKEY", parse_partition, apply_partition, false),
    ROW(NONE, "sa down", "[subnet=NAME]", take_subnets, apply_sa_state, true),
    ROW(NONE, "sa up", "[subnet=NAME]", take_subnets, apply_sa_state, false),
    ROW(NONE, "sa", SA_COSTS_ARGUMENTS, parse_sa_costs, apply_sa_costs),
    ROW(NONE, "sm restart", "[new-lids] [subnet=NAME]", parse_sm_restart, apply_sm_restart),
    ROW(NONE, "sm failover", "[subnet=NAME]", take_subnets, apply_sm_failover),
    ROW(NONE, "loss", "P%", parse_chance, apply_loss),
    ROW(NONE, "duplicate", "P%", parse_chance, apply_duplicate),
    ROW(NONE, "delay", "MIN..MAX", parse_delay, apply_delay),
    ROW(NONE, "drop next", "N|all KIND [to HOSTS]", parse_drop, apply_drop),
    ROW(NONE, "truncate next", "N|all table-response", parse_truncate, apply_truncate),
    {0},
};
