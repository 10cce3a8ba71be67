/* Reads OpenSM's opensm-subnet.lst, which has a line for each end of each cable. */
#include "sim/topology/reader.h"
#include "sim/topology/scan.h"

#include <string.h>

struct listed_end {
    bool is_switch;
    bool is_router;
    bool has_sm;
    uint64_t port_count;
    uint64_t node_guid;
    uint64_t port_guid;
    uint64_t lid;
    uint64_t number;
    const char *description;
    char id[20];
};

static bool scan_field(char **at, const char *name, uint64_t *value)
{
    return scan_text(at, name) && scan_text(at, ":") && scan_number(at, 16, value);
}

static bool scan_type(char **at, struct listed_end *end)
{
    if (!scan_text(at, "{"))
        return false;
    end->is_switch = scan_keyword(at, "SW");
    end->is_router = !end->is_switch && scan_keyword(at, "Rt");
    return end->is_switch || end->is_router || scan_keyword(at, "CA");
}

/* A description may hold braces of its own, so it ends at the one that the LID follows. */
static bool scan_description_and_lid(char **at, struct listed_end *end)
{
    if (!scan_text(at, "{"))
        return false;
    end->description = *at;
    for (char *brace = strchr(*at, '}'); brace; brace = strchr(brace + 1, '}')) {
        *at = brace + 1;
        if (scan_field(at, "LID", &end->lid)) {
            *brace = '\0';
            return true;
        }
    }
    return false;
}

/* -SM Ports:01 SystemGUID:.. NodeGUID:.. PortGUID:.. VenID:.. DevID:.. Rev:.. {a} LID:3 PN:1 } */
static bool scan_end(char **at, struct listed_end *end)
{
    uint64_t unused;

    end->has_sm = scan_text(at, "-SM");
    if (!scan_field(at, "Ports", &end->port_count) || !scan_field(at, "SystemGUID", &unused) ||
        !scan_field(at, "NodeGUID", &end->node_guid) ||
        !scan_field(at, "PortGUID", &end->port_guid))
        return false;
    g_snprintf(end->id, sizeof end->id, "0x%016" G_GINT64_MODIFIER "x", end->node_guid);
    *at += strcspn(*at, "{}");
    return scan_description_and_lid(at, end) && scan_field(at, "PN", &end->number) &&
           scan_text(at, "}");
}

static struct topology_node *node_of(struct topology_reader *reader, const struct listed_end *end)
{
    struct topology_node *node = g_hash_table_lookup(reader->nodes, end->id);

    if (node)
        return node;
    node = reader_add_node(reader, end->id, end->is_switch, end->node_guid, end->description);
    if (node) {
        node->is_router = end->is_router;
        node->port_count = (uint8_t)MIN(end->port_count, UINT8_MAX);
        node->lid = end->is_switch ? lid_or_none(end->lid) : 0;
    }
    return node;
}

/* { CA ... } { SW ... } PHY=4x LOG=ACT SPD=10 */
enum line_verdict topology_read_subnet_list(struct topology_reader *reader, char *at)
{
    struct listed_end near, far;
    uint64_t lanes = 4;

    if (!scan_type(&at, &near))
        return LINE_FOREIGN;

    bool whole = scan_end(&at, &near) && scan_type(&at, &far) && scan_end(&at, &far) &&
                 scan_text(&at, "PHY=") &&
                 (scan_number(&at, 10, &lanes) ? scan_text(&at, "x") : scan_text(&at, "??"));
    char *speed = whole ? strcasestr(at, "SPD=") : NULL;

    if (!speed)
        return reader_fail(reader, "a link's line is { one end } { the other } PHY= LOG= SPD=");
    speed += strlen("SPD=");
    speed[strcspn(speed, " \t#")] = '\0';

    struct topology_node *node = node_of(reader, &near);
    struct claim *claim =
        node ? reader_add_claim(reader, node, near.number, far.id, far.number) : NULL;

    if (!claim)
        return LINE_BAD;
    claim->port->guid = near.port_guid;
    claim->port->lid = lid_or_none(near.lid);
    reader->has_seen_sm |= near.has_sm;
    /* A port that has no LID yet also has the SM's LID, which is then 0 too. */
    if (near.has_sm && claim->port->lid)
        reader->topology->subnets[0].sm_guid = node->is_switch ? node->guid : near.port_guid;
    return reader_set_link(reader, claim, lanes, speed_name_of(speed));
}

/* A cut leaves a dangling link, unless it falls among a switch's ports and spares all before it. */
bool topology_check_subnet_list(struct topology_reader *reader)
{
    const struct topology_port *last =
        g_array_index(reader->claims, struct claim, reader->claims->len - 1).port;

    if (!last->node->is_switch || last->number >= last->node->port_count)
        return true;
    if (!reader->has_seen_sm)
        return REFUSE(reader,
                      CUT_OFF ": it has no line for the SM's own port, which is marked -SM");
    if (reader->topology->switches->len == 1)
        ibway_problems_add(
            reader->problems, reader->line, IBWAY_PROBLEM_WARNING,
            "the file ends at port %u of a switch; if a later one is cabled, " CUT_OFF,
            last->number);
    return true;
}
