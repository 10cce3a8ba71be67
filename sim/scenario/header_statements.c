/* The header lines: partitions, the shapes of ports, and the daemons' options. */
#include "sim/scenario/grammar.h"

#include <string.h>

/* JSON readers, ours included, hold no larger integer. */
static bool parse_seed(struct parser *parser, G_GNUC_UNUSED struct statement *statement)
{
    return take_number(parser, "the seed", 0, INT64_MAX, &parser->scenario->seed);
}

static bool parse_clock(struct parser *parser, G_GNUC_UNUSED struct statement *statement)
{
    return take_duration(parser, &parser->scenario->clock_ns);
}

static bool parse_delivery(struct parser *parser, G_GNUC_UNUSED struct statement *statement)
{
    static const char *const choices[] = {"auto", "eager", "lazy", NULL};
    unsigned choice;

    if (!take_choice(parser, "a kind of delivery", choices, &choice))
        return false;
    parser->scenario->delivery = (enum delivery)choice;
    return true;
}

static bool parse_stopped(struct parser *parser, G_GNUC_UNUSED struct statement *statement)
{
    if (parser->scenario->stopped.count)
        return parse_fail(parser, "list all the stopped hosts on one line");
    return take_hosts(parser, &parser->scenario->stopped);
}

static bool parse_set(struct parser *parser, struct statement *statement)
{
    if (!take_option(parser, statement))
        return false;
    return take_if(parser, "on") ? take_hosts(parser, &statement->hosts)
                                 : read_hosts(parser, "all", &statement->hosts);
}

/* The full members are its hosts, and the limited ones its targets. */
static bool parse_partition(struct parser *parser, struct statement *statement)
{
    struct setting settings[] = {{"full", SETTING_TEXT}, {"limited", SETTING_TEXT}};
    const char *word = take_word(parser, "the partition key");

    if (++parser->partitions >= FABRIC_MAX_PKEYS)
        return parse_fail(parser, "there are more partitions than the %d of a port's table",
                          FABRIC_MAX_PKEYS);
    return word && read_pkey(parser, word, &statement->fault.pkey) &&
           take_settings(parser, settings, G_N_ELEMENTS(settings)) &&
           (!settings[0].text || read_hosts(parser, settings[0].text, &statement->hosts)) &&
           (!settings[1].text || read_hosts(parser, settings[1].text, &statement->targets.hosts));
}

/* As under OpenSM, every port is at least a limited member of the default partition. */
static bool apply_partition(struct fabric *fabric, struct fabric_host *host,
                            const struct statement *statement, G_GNUC_UNUSED GError **error)
{
    uint16_t partition = statement->fault.pkey & IBWAY_PKEY_DEFAULT;

    for (uint32_t i = 0; (host = fabric_host(fabric, i)); i++) {
        bool full = host_set_has(&statement->hosts, i);
        bool member =
            full || partition == IBWAY_PKEY_DEFAULT || host_set_has(&statement->targets.hosts, i);

        for (uint32_t j = 0; member && j < host->port_count; j++)
            fabric_add_pkey(fabric, &host->ports[j], partition | (full ? IBWAY_PKEY_FULL : 0));
    }
    return true;
}

static bool parse_pkeys(struct parser *parser, struct statement *statement)
{
    const char *word =
        take_hosts(parser, &statement->hosts) ? take_word(parser, "the table") : NULL;

    if (!word)
        return false;

    g_auto(GStrv) entries = g_strsplit(word, ",", FABRIC_MAX_PKEYS + 1);
    size_t count = g_strv_length(entries);
    uint16_t *pkeys = statement->extra = g_new(uint16_t, count);

    if (count == 0 || count > FABRIC_MAX_PKEYS)
        return parse_fail(parser, "a table has from 1 to %d entries", FABRIC_MAX_PKEYS);
    statement->fault.number = count;
    for (size_t i = 0; i < count; i++) {
        uint64_t pkey;

        if (!ibway_parse_hex(entries[i], UINT16_MAX, &pkey))
            return parse_fail(parser, "'%.80s' is not a partition key, or 0 for a hole",
                              entries[i]);
        pkeys[i] = (uint16_t)pkey;
    }
    return true;
}

static bool parse_ethernet(struct parser *parser, struct statement *statement)
{
    struct setting port = {"port", SETTING_NUMBER, 1, UINT16_MAX, .required = true};

    if (!take_hosts(parser, &statement->hosts) || !take_settings(parser, &port, 1))
        return false;
    statement->fault.port = (uint32_t)port.value;
    return check_port(parser, port.value);
}

static bool parse_share_guid(struct parser *parser, struct statement *statement)
{
    return take_hosts(parser, &statement->hosts) && check_port(parser, 2);
}

enum shaping { SHAPE_PKEYS, SHAPE_ETHERNET, SHAPE_SHARED_GUID };

static bool apply_shaping(struct fabric *fabric, struct fabric_host *host,
                          const struct statement *statement, G_GNUC_UNUSED GError **error)
{
    for (uint32_t i = 0; i < statement->hosts.count; i++) {
        host = fabric_host(fabric, host_set_at(&statement->hosts, i));
        if (statement->form->variant == SHAPE_ETHERNET &&
            !fabric_make_ethernet(fabric, &host->ports[statement->fault.port - 1], error))
            return false;
        if (statement->form->variant == SHAPE_SHARED_GUID)
            fabric_share_guid(fabric, host);
        else if (statement->form->variant == SHAPE_PKEYS)
            for (uint32_t j = 0; j < host->port_count; j++)
                fabric_set_pkeys(fabric, &host->ports[j], statement->extra,
                                 statement->fault.number);
    }
    return true;
}

/* Cables are the topology's, so this line takes effect as it is read. */
static bool parse_link(struct parser *parser, struct statement *statement)
{
    if (!parse_link_change(parser, statement))
        return false;

    const struct link_speed *speed = statement->link.speed;
    uint8_t lanes = statement->link.lanes;

    for (uint32_t i = 0; i < statement->hosts.count; i++) {
        GPtrArray *ports = parser->topology->hosts[host_set_at(&statement->hosts, i)].ports;

        for (guint j = 0; j < ports->len; j++) {
            struct topology_port *port = ports->pdata[j];

            port->speed = port->peer->speed = speed;
            if (lanes)
                port->lanes = port->peer->lanes = lanes;
        }
    }
    return true;
}

#define HEADER(verb, arguments, ...) \
    { \
        SUBJECT_NONE, verb, arguments, STATEMENT_HEADER, __VA_ARGS__ \
    }

const struct statement_form header_statements[] = {
    HEADER("seed", "N", parse_seed),
    {SUBJECT_NONE, "set", "OPTION VALUE [on HOSTS]", STATEMENT_SET, parse_set},
    HEADER("partition", "PKEY [full=HOSTS] [limited=HOSTS]", parse_partition, apply_partition),
    HEADER("sa", SA_COSTS_ARGUMENTS, parse_sa_costs, apply_sa_costs),
    HEADER("pkeys", "HOSTS PKEY[,PKEY...]", parse_pkeys, apply_shaping, SHAPE_PKEYS),
    HEADER("ethernet", "HOSTS port=N", parse_ethernet, apply_shaping, SHAPE_ETHERNET),
    HEADER("share-guid", "HOSTS", parse_share_guid, apply_shaping, SHAPE_SHARED_GUID),
    HEADER("link", "HOSTS speed=S [width=W]", parse_link),
    HEADER("delivery", "auto|eager|lazy", parse_delivery),
    HEADER("clock", "DURATION", parse_clock),
    HEADER("stopped", "HOSTS", parse_stopped),
    {0},
};
