/* Reads single lines of ibnetdiscover's records, of ibsim's short form, and of a port list. */
#include "sim/topology/reader.h"
#include "sim/topology/scan.h"

#include <string.h>

/* vendid=0x2c9, caguid=0x..., and the like. */
static enum line_verdict read_attribute(struct topology_reader *reader, char *at)
{
    static const char *const guids[] = {"switchguid", "caguid", "hcaguids", "rtguid"};
    static const char *const others[] = {"vendid", "devid", "sysimgguid"};

    static const char *const unread[] = {"include", "module", "width", "speed", "extspeed"};

    for (size_t i = 0; i < G_N_ELEMENTS(unread); i++)
        if (scan_keyword(&at, unread[i]))
            return strpbrk(at, "=\"")
                       ? reader_fail(reader,
                                     "ibsim's '%s' lines are not read: put every node in this "
                                     "file, with w= and s= on its links",
                                     unread[i])
                       : LINE_FOREIGN;
    for (size_t i = 0; i < G_N_ELEMENTS(guids) + G_N_ELEMENTS(others); i++) {
        bool is_guid = i < G_N_ELEMENTS(guids);
        const char *key = is_guid ? guids[i] : others[i - G_N_ELEMENTS(guids)];
        uint64_t value;

        if (!scan_keyword(&at, key))
            continue;
        if (!scan_text(&at, "=") || !scan_number(&at, 16, &value))
            return reader_fail(reader, "%s needs a hexadecimal value, as in %s=0x2c9", key, key);
        if (is_guid)
            reader->heading_guid = value;
        reader->heading_line = reader->line;
        return LINE_READ;
    }
    return LINE_FOREIGN;
}

static uint64_t node_guid(struct topology_reader *reader, const char *id, bool is_switch,
                          uint64_t port_count)
{
    uint64_t guid = reader->heading_guid;

    if (guid || (strlen(id) == 18 && id[1] == '-' && ibway_parse_hex(id + 2, UINT64_MAX, &guid)))
        return guid;
    /* As ibsim numbers them. */
    guid = (is_switch ? 0x200000 : 0x100000) + reader->made_guids[is_switch];
    reader->made_guids[is_switch] += is_switch ? 1 : port_count + 1;
    return guid;
}

/* Switch 36 "S-GUID" # "description" enhanced port 0 lid 128 lmc 0 */
static enum line_verdict read_node(struct topology_reader *reader, char *at)
{
    bool is_switch = scan_keyword(&at, "Switch");
    bool is_router = !is_switch && scan_keyword(&at, "Rt");
    uint64_t port_count, lid;

    if (!is_switch && !is_router && !scan_keyword(&at, "Ca") && !scan_keyword(&at, "Hca"))
        return LINE_FOREIGN;

    bool counted = scan_number(&at, 10, &port_count);
    const char *id = scan_quoted(&at);

    /* A line of a port list, or a shell prompt such as "switch01 #". */
    if (!id && !reader->heading_line &&
        (g_ascii_isdigit(at[strspn(at, " \t")]) || !strchr(at, '"')))
        return LINE_FOREIGN;
    if (!counted || !id)
        return reader_fail(reader, "a node's line is its type, its port count and its \"id\"");
    if (port_count < 1 || port_count > UINT8_MAX)
        return reader_fail(reader, "a node has from 1 to 255 ports");

    const char *description = scan_text(&at, "#") ? scan_description(&at) : NULL;
    uint64_t made_before = reader->made_guids[is_switch];
    uint64_t guid = node_guid(reader, id, is_switch, port_count);
    struct topology_node *node =
        reader_add_node(reader, id, is_switch, guid, description ? description : id);

    if (!node)
        return LINE_BAD;
    node->is_router = is_router;
    node->guid_generated = reader->made_guids[is_switch] != made_before;
    node->port_count = (uint8_t)port_count;
    at[strcspn(at, "#")] = '\0';
    at = strcasestr(at, "lid");
    if (is_switch && at && scan_keyword(&at, "lid") && scan_number(&at, 10, &lid))
        node->lid = lid_or_none(lid);
    reader->heading_line = 0;
    reader->heading_guid = 0;
    return LINE_READ;
}

/* [3], then perhaps a chassis's [ext 12], then perhaps the port's (GUID). */
static bool scan_port(char **at, uint64_t *number, uint64_t *guid)
{
    uint64_t outside;

    if (!scan_text(at, "[") || !scan_number(at, 10, number) || !scan_text(at, "]"))
        return false;
    if (scan_text(at, "[ext") && (!scan_number(at, 10, &outside) || !scan_text(at, "]")))
        return false;
    return !scan_text(at, "(") || (scan_number(at, 16, guid) && scan_text(at, ")"));
}

/* ibsim's s= and e= are PortInfo's masks of speeds, of which the best counts. */
static enum line_verdict read_link_option(struct topology_reader *reader,
                                          struct topology_port *port, char key, uint64_t value)
{
    static const char *const plain[] = {"SDR", "DDR", "QDR"};
    static const char *const extended[] = {"FDR", "EDR", "HDR", "NDR"};
    bool is_extended = port->speed->lane_mbps > link_speed_find("QDR", NULL)->lane_mbps;

    if (key == 'w' && !link_width_valid(value))
        return reader_fail(reader, "unknown width: w= is 1, 2, 4, 8 or 12");
    if (key == 's' && value > 7)
        return reader_fail(reader, "unknown speed code: s= is 1 (SDR), 2 (DDR) or 4 (QDR)");
    if (key == 'e' && value > 15)
        return reader_fail(reader,
                           "unknown speed code: e= is 1 (FDR), 2 (EDR), 4 (HDR) or 8 (NDR)");
    if (key == 'w')
        port->lanes = (uint8_t)value;
    else if (value && (key == 'e' || (key == 's' && !is_extended)))
        port->speed =
            link_speed_find((key == 'e' ? extended : plain)[g_bit_storage(value) - 1], NULL);
    return LINE_READ;
}

/* w=4 s=2, or 4xDDR. */
static enum line_verdict read_link_options(struct topology_reader *reader, struct claim *claim,
                                           char **at)
{
    enum line_verdict verdict = LINE_READ;

    for (skip_spaces(at); **at && **at != '#' && verdict == LINE_READ; skip_spaces(at)) {
        uint64_t value;

        if (scan_number(at, 10, &value) && scan_text(at, "x")) {
            g_autofree char *speed = g_strndup(*at, strcspn(*at, " \t#"));

            *at += strlen(speed);
            verdict = reader_set_link(reader, claim, value, speed);
            /* It is optional, so a line without it is not cut off. */
            claim->has_suffix = true;
            continue;
        }

        char key = g_ascii_tolower(**at);

        *at += key != '\0';
        if (!scan_text(at, "=") || !scan_number(at, 10, &value))
            return reader_fail(reader,
                               "only 4xQDR, options such as w=4, or a comment may follow a link");
        scan_text(at, "x");
        verdict = read_link_option(reader, claim->port, key, value);
    }
    return verdict;
}

/* # lid 57 lmc 0 "far description" lid 64 4xQDR, where only an adapter has the first part. */
static enum line_verdict read_link_comment(struct topology_reader *reader, struct claim *claim,
                                           char *at)
{
    uint64_t number;

    if (scan_keyword(&at, "lid") && scan_number(&at, 10, &number))
        claim->port->lid = lid_or_none(number);
    if (scan_keyword(&at, "lmc") && scan_number(&at, 10, &number)) {
        if (number > TOPOLOGY_MAX_LMC)
            return reader_fail(reader, "an LMC is at most %d", TOPOLOGY_MAX_LMC);
        claim->port->lmc = (uint8_t)number;
    }
    if (!scan_description(&at) || !scan_keyword(&at, "lid") || !scan_number(&at, 10, &number) ||
        !scan_number(&at, 10, &number) || !scan_text(&at, "x"))
        return LINE_READ;
    at[strcspn(at, " \t#")] = '\0';
    return reader_set_link(reader, claim, number, at);
}

/* [1](GUID) "S-GUID"[32] # comment */
static enum line_verdict read_link(struct topology_reader *reader, char *at)
{
    uint64_t number, far_number, guid = 0, far_guid = 0;

    if (at[0] != '[' || (at[1] && !g_ascii_isdigit(at[1]) && at[1] != ' '))
        return LINE_FOREIGN;

    const char *far_id = scan_port(&at, &number, &guid) ? scan_quoted(&at) : NULL;

    if (!far_id || !scan_port(&at, &far_number, &far_guid))
        return reader_fail(reader, "a link's line is [port] \"far id\"[far port]");
    if (!reader->node || reader->heading_line)
        return reader_fail(reader, "this link follows no Switch, Ca or Hca line");
    if (number > reader->node->port_count)
        return reader_fail(reader, "port %" G_GUINT64_FORMAT " is past the %u that the node has",
                           number, reader->node->port_count);

    struct claim *claim = reader_add_claim(reader, reader->node, number, far_id, far_number);

    if (!claim || read_link_options(reader, claim, &at) == LINE_BAD)
        return LINE_BAD;
    claim->port->guid = guid;
    claim->far_guid = far_guid;
    return scan_text(&at, "#") ? read_link_comment(reader, claim, at) : LINE_READ;
}

enum line_verdict topology_read_record(struct topology_reader *reader, char *line)
{
    enum line_verdict verdict = read_link(reader, line);

    if (verdict == LINE_FOREIGN)
        verdict = read_attribute(reader, line);
    return verdict == LINE_FOREIGN ? read_node(reader, line) : verdict;
}

/* One end of a line of a port list: SW 142 36 0x0008f10500108c9e */
struct listed_port {
    bool is_switch;
    bool is_router;
    uint64_t lid;
    uint64_t number;
    uint64_t guid; /* a switch's, or an adapter port's */
    char id[40];
};

static bool scan_listed_type(char **at, struct listed_port *port)
{
    port->is_switch = scan_keyword(at, "SW");
    port->is_router = !port->is_switch && scan_keyword(at, "RT");
    return (port->is_switch || port->is_router || scan_keyword(at, "CA")) &&
           scan_number(at, 10, &port->lid);
}

/*
 * The list does not say which ports are one adapter's. Where an adapter has several, their GUIDs
 * follow on from the node's.
 */
static bool scan_listed_port(char **at, struct listed_port *port)
{
    if (!scan_number(at, 10, &port->number) || !scan_number(at, 16, &port->guid))
        return false;
    g_snprintf(port->id, sizeof port->id, "%s 0x%016" G_GINT64_MODIFIER "x",
               port->is_switch ? "switch" : "adapter",
               port->is_switch ? port->guid : port->guid - port->number);
    return true;
}

/* ( 'near' - 'far' ) on a cabled port, and 'near' on another. */
static char *scan_listed_description(char *at, bool cabled)
{
    if ((cabled && !scan_text(&at, "(")) || !scan_text(&at, "'"))
        return NULL;

    for (char *end = strchr(at, '\''); end; end = strchr(end + 1, '\'')) {
        char *after = end + 1;
        char *last = scan_text(&after, "-") && scan_text(&after, "'") ? strchr(after, '\'') : NULL;

        if (!cabled || (last && strchr(last, ')'))) {
            *end = '\0';
            return at;
        }
    }
    return NULL;
}

static struct topology_node *listed_node(struct topology_reader *reader,
                                         const struct listed_port *port, const char *description)
{
    struct topology_node *node = g_hash_table_lookup(reader->nodes, port->id);

    if (node != reader->node || !node)
        reader->seen_first_port = node && topology_find_port(node, 1);
    reader->seen_first_port |= port->number == 1;
    reader->lists_ports = true;
    if (node)
        return reader->node = node;
    node = reader_add_node(reader, port->id, port->is_switch, port->guid, description);
    if (node) {
        node->is_router = port->is_router;
        node->lid = port->is_switch ? lid_or_none(port->lid) : 0;
    }
    return node;
}

/* CA 139 1 0x0002c903004e26b1 4x QDR - SW 142 36 0x0008f10500108c9e ( 'near' - 'far' ) */
enum line_verdict topology_read_port_list(struct topology_reader *reader, char *at)
{
    static const char form[] = "a port's line is TYPE LID PORT GUID WIDTH SPEED, then the far end "
                               "and both descriptions";
    struct listed_port near, far;
    uint64_t lanes = 4;
    char speed[16];

    if (!scan_listed_type(&at, &near) || !strchr(" \t", *at))
        return LINE_FOREIGN;
    if (!scan_listed_port(&at, &near) ||
        !(scan_number(&at, 10, &lanes) ? scan_text(&at, "x") : scan_text(&at, "??")))
        return reader_fail(reader, "%s", form);
    skip_spaces(&at);

    size_t length = strcspn(at, " \t");

    g_strlcpy(speed, at, MIN(length + 1, sizeof speed));
    at += length;

    bool cabled = scan_text(&at, "-");
    bool whole = !cabled || (scan_listed_type(&at, &far) && scan_listed_port(&at, &far));
    const char *description = whole ? scan_listed_description(at, cabled) : NULL;

    if (!description)
        return reader_fail(reader, "%s", form);

    struct topology_node *node = listed_node(reader, &near, description);

    if (!node || !cabled)
        return node ? LINE_READ : LINE_BAD;

    struct claim *claim = reader_add_claim(reader, node, near.number, far.id, far.number);

    if (!claim)
        return LINE_BAD;
    claim->port->guid = near.guid;
    claim->port->lid = lid_or_none(near.lid);
    return reader_set_link(reader, claim, lanes, speed);
}
