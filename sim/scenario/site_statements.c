/* Statements for what real sites have: prefixes, shared LIDs, QoS, and links that change. */
#include "sim/scenario/grammar.h"

#include <string.h>

#define MAX_SL 15
#define DEFAULT_REMOTE_PREFIX UINT64_C(0xfec0000000000099)

static bool parse_prefix(struct parser *parser, struct statement *statement)
{
    const char *word = take_word(parser, "the prefix");

    return word && read_prefix(parser, word, &statement->fault.number) &&
           take_subnets(parser, statement);
}

static APPLY(apply_prefix)
{
    FOR_EACH_SUBNET(subnet)
        fabric_set_prefix(subnet, statement->fault.number);
    return true;
}

static bool parse_alias(struct parser *parser, struct statement *statement)
{
    parser->scenario->checks_header = true;
    return take_one_host(parser, &statement->hosts) && take_guid(parser, &statement->fault.number);
}

static struct fabric_port *first_port(const struct fabric *fabric, const struct host_set *set,
                                      uint32_t position)
{
    return fabric_host(fabric, host_set_at(set, position))->ports;
}

static APPLY(apply_alias)
{
    return fabric_add_alias(fabric, first_port(fabric, &statement->hosts, 0),
                            statement->fault.number, error);
}

enum sharing { SHARING_VIRTUAL, SHARING_REMOTE };

static bool parse_sharing(struct parser *parser, struct statement *statement)
{
    bool remote = statement->form->variant == SHARING_REMOTE;
    struct setting prefix = {"prefix", SETTING_TEXT};

    parser->scenario->checks_header = true;
    statement->fault.number = DEFAULT_REMOTE_PREFIX;
    return take_hosts(parser, &statement->hosts) && take_keyword(parser, remote ? "via" : "of") &&
           take_one_host(parser, &statement->targets.hosts) &&
           (!remote || take_settings(parser, &prefix, 1)) &&
           (!prefix.text || read_prefix(parser, prefix.text, &statement->fault.number));
}

static APPLY(apply_sharing)
{
    struct fabric_port *physical = first_port(fabric, &statement->targets.hosts, 0);

    for (uint32_t i = 0; i < statement->hosts.count; i++) {
        struct fabric_port *port = first_port(fabric, &statement->hosts, i);

        if (!(statement->form->variant == SHARING_REMOTE
                  ? fabric_make_remote(fabric, port, physical, statement->fault.number, error)
                  : fabric_make_virtual(fabric, port, physical, error)))
            return false;
    }
    return true;
}

static bool parse_qos(struct parser *parser, struct statement *statement)
{
    enum { CLASS, SERVICE, SL };
    struct setting settings[] = {
        [CLASS] = {"class", SETTING_NUMBER, 0, MAX_QOS_CLASS},
        [SERVICE] = {"service", SETTING_NUMBER, 0, UINT64_MAX},
        [SL] = {"sl", SETTING_NUMBER, 0, MAX_SL, .required = true},
    };

    if (!take_settings(parser, settings, G_N_ELEMENTS(settings)))
        return false;
    if (!settings[CLASS].text == !settings[SERVICE].text)
        return parse_misused(parser, "give one of class= and service=");

    struct qos_rule rule = {settings[SERVICE].text != NULL,
                            settings[CLASS].value | settings[SERVICE].value,
                            (uint8_t)settings[SL].value};

    statement->extra = g_memdup2(&rule, sizeof rule);
    if (parser->scenario)
        parser->scenario->has_qos = true;
    return true;
}

static bool parse_qos_header(struct parser *parser, struct statement *statement)
{
    struct setting pairs = {"pairs", SETTING_NUMBER, 1, MAX_SL + 1};

    if (!*parser->words || g_ascii_strncasecmp(*parser->words, "pair", strlen("pair")) != 0)
        return parse_qos(parser, statement);
    if (!take_settings(parser, &pairs, 1))
        return false;
    statement->fault.number = pairs.value;
    return true;
}

static APPLY(apply_qos)
{
    if (statement->type != STATEMENT_HEADER)
        fabric_replace_qos_rule(fabric, statement->extra);
    else if (statement->extra)
        fabric_add_qos_rule(fabric, statement->extra);
    else
        fabric_spread_service_levels(fabric, (uint8_t)statement->fault.number);
    return true;
}

bool read_width(struct parser *parser, const char *word, uint8_t *lanes)
{
    char *end;
    uint64_t number = g_ascii_strtoull(word, &end, 10);

    *lanes = (uint8_t)number;
    return (link_width_valid(number) && (!*end || word_is(end, "x"))) ||
           parse_fail(parser, "a link's width is 1, 2, 4, 8 or 12");
}

bool parse_link_change(struct parser *parser, struct statement *statement)
{
    struct setting settings[] = {{"speed", SETTING_TEXT, .required = true},
                                 {"width", SETTING_TEXT}};

    if (!take_hosts(parser, &statement->hosts) ||
        !take_settings(parser, settings, G_N_ELEMENTS(settings)) ||
        !read_speed(parser, settings[0].text, &statement->link.speed))
        return false;
    return !settings[1].text || read_width(parser, settings[1].text, &statement->link.lanes);
}

static APPLY(apply_link_change)
{
    for (uint32_t i = 0; i < statement->hosts.count; i++) {
        host = fabric_host(fabric, host_set_at(&statement->hosts, i));
        for (uint32_t j = 0; j < host->port_count; j++)
            fabric_retrain(fabric, &host->ports[j], statement->link.speed, statement->link.lanes);
    }
    return true;
}

static bool parse_file(struct parser *parser, struct statement *statement)
{
    const char *name = take_word(parser, "the file's name");

    if (!name)
        return false;

    char *both = statement->extra = g_strjoinv("\n", parser->words - 1);

    statement->file.name = both;
    statement->file.text = both + strlen(name) + (*parser->words != NULL);
    both[strlen(name)] = '\0';
    parser->words += g_strv_length(parser->words);
    return true;
}

#define FILE_ARGUMENTS "NAME [\"LINE\"...]"
#define QOS_ARGUMENTS "class=N|service=ID sl=M"

const struct statement_form site_header_statements[] = {
    {SUBJECT_NONE, "file", FILE_ARGUMENTS, STATEMENT_FILE, parse_file},
    {SUBJECT_NONE, "prefix", "0xHEX [subnet=NAME]", STATEMENT_HEADER, parse_prefix, apply_prefix},
    {SUBJECT_NONE, "alias", "HOST GUID", STATEMENT_HEADER, parse_alias, apply_alias},
    {SUBJECT_NONE, "virtual", "HOSTS of HOST", STATEMENT_HEADER, parse_sharing, apply_sharing,
     SHARING_VIRTUAL},
    {SUBJECT_NONE, "remote", "HOSTS via HOST [prefix=0xHEX]", STATEMENT_HEADER, parse_sharing,
     apply_sharing, SHARING_REMOTE},
    {SUBJECT_NONE, "qos", QOS_ARGUMENTS ", or pairs=N", STATEMENT_HEADER, parse_qos_header,
     apply_qos},
    {0},
};

const struct statement_form site_statements[] = {
    {SUBJECT_NONE, "file", FILE_ARGUMENTS, STATEMENT_FILE, parse_file},
    {SUBJECT_NONE, "qos", QOS_ARGUMENTS, STATEMENT_FABRIC, parse_qos, apply_qos},
    {SUBJECT_NONE, "link", "HOSTS speed=S [width=W]", STATEMENT_FABRIC, parse_link_change,
     apply_link_change},
    {0},
};
