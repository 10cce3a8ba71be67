/* Joins the two ends of each cable, and checks the whole. */
#include "sim/topology/cabling.h"

static bool find_far_ends(struct topology_reader *reader)
{
    for (guint i = 0; i < reader->claims->len; i++) {
        const struct claim *claim = &g_array_index(reader->claims, struct claim, i);
        const struct topology_node *far = g_hash_table_lookup(reader->nodes, claim->far_id);

        reader->line = claim->port->line;
        claim->port->peer = far ? topology_find_port(far, claim->far_number) : NULL;
        if (claim->port->peer)
            continue;
        if (far)
            reader_fail(reader,
                        "dangling link: \"%.80s\" on line %u lists no port %u; " CUT_OFF
                        ", or a line is missing",
                        claim->far_id, far->line, claim->far_number);
        else
            reader_fail(reader,
                        "dangling link: \"%.80s\" is never described; " CUT_OFF
                        ", or a node is missing",
                        claim->far_id);
        return false;
    }
    return true;
}

/* Where a link's ends disagree, the slower is believed, unless it is only a default. */
static void agree_on_speed(const struct claim *claim, const struct claim *far)
{
    struct topology_port *port = claim->port;
    bool slower =
        far->port->lanes * far->port->speed->lane_mbps < port->lanes * port->speed->lane_mbps;

    if (claim->has_speed == far->has_speed ? slower : far->has_speed) {
        port->lanes = far->port->lanes;
        port->speed = far->port->speed;
    }
}

/* ibnetdiscover ends each link's line with its speed, and so does OpenSM, whose 50 can become 5. */
static bool has_lost_its_speed(const struct topology_reader *reader, const struct claim *last,
                               const struct claim *far)
{
    if (reader->format == FORMAT_SUBNET_LIST)
        return !reader->ends_line && last->port->speed != far->port->speed;
    return far->has_speed && !far->has_suffix && !last->has_speed;
}

static bool join_links(struct topology_reader *reader)
{
    g_autoptr(GHashTable) claim_of = g_hash_table_new(NULL, NULL);
    GArray *claims = reader->claims;

    for (guint i = 0; i < claims->len; i++) {
        struct claim *claim = &g_array_index(claims, struct claim, i);

        g_hash_table_insert(claim_of, claim->port, claim);
    }

    const struct claim *last =
        claims->len ? &g_array_index(claims, struct claim, claims->len - 1) : NULL;

    if (last && has_lost_its_speed(reader, last, g_hash_table_lookup(claim_of, last->port->peer))) {
        reader->line = last->port->line;
        reader_fail(reader, CUT_OFF " in the middle of this line");
        return false;
    }
    for (guint i = 0; i < claims->len; i++) {
        const struct claim *claim = &g_array_index(claims, struct claim, i);
        struct topology_port *port = claim->port;
        const struct claim *far = g_hash_table_lookup(claim_of, port->peer);

        reader->line = port->line;
        if (port->peer->peer != port || port->peer == port) {
            reader_fail(reader, "dangling link: its far end, on line %u, is cabled elsewhere",
                        port->peer->line);
            return false;
        }
        agree_on_speed(claim, far);
        if (!port->guid)
            port->guid = far->far_guid ? far->far_guid : port->node->guid + port->number;
    }
    return true;
}

static bool claim_guid(struct topology_reader *reader, GHashTable *lines, uint64_t *guid,
                       unsigned line)
{
    unsigned first = GPOINTER_TO_UINT(g_hash_table_lookup(lines, guid));

    if (!first)
        return g_hash_table_insert(lines, guid, GUINT_TO_POINTER(line));
    reader->line = MAX(line, first);
    reader_fail(reader, "the GUID 0x%016" G_GINT64_MODIFIER "x is also on line %u", *guid,
                MIN(line, first));
    return false;
}

/* Two ports with one GUID would have one GID. */
static bool check_guids(struct topology_reader *reader)
{
    g_autoptr(GHashTable) lines = g_hash_table_new(g_int64_hash, g_int64_equal);
    const struct topology *topology = reader->topology;
    bool ok = true;

    for (guint i = 0; ok && i < topology->switches->len; i++) {
        struct topology_node *node = topology->switches->pdata[i];

        ok = claim_guid(reader, lines, &node->guid, node->line);
    }
    for (guint i = 0; ok && i < reader->claims->len; i++) {
        struct topology_port *port = g_array_index(reader->claims, struct claim, i).port;

        ok = port->node->is_switch || claim_guid(reader, lines, &port->guid, port->line);
    }
    return ok;
}

static void reach(GHashTable *reached, GQueue *frontier, struct topology_port *port)
{
    if (g_hash_table_add(reached, port))
        g_queue_push_tail(frontier, port);
}

/* Only switches forward, so an adapter does not join the subnets of its two ports. */
static bool check_connected(struct topology_reader *reader)
{
    g_autoptr(GHashTable) reached = g_hash_table_new(NULL, NULL);
    struct topology_port *start = g_array_index(reader->claims, struct claim, 0).port;
    GQueue frontier = G_QUEUE_INIT;

    reach(reached, &frontier, start);
    for (struct topology_port *port; (port = g_queue_pop_head(&frontier));) {
        struct topology_node *node = port->node;

        reach(reached, &frontier, port->peer);
        if (node->is_switch && g_hash_table_add(reached, node))
            for (guint i = 0; i < node->ports->len; i++)
                reach(reached, &frontier, node->ports->pdata[i]);
    }
    for (guint i = 0; i < reader->claims->len; i++) {
        const struct topology_port *port = g_array_index(reader->claims, struct claim, i).port;

        if (!g_hash_table_contains(reached, port)) {
            reader->line = port->line;
            reader_fail(reader, "no cable leads from here to line %u: %s", start->line,
                        reader->format == FORMAT_SLURM ? CUT_OFF
                            ", or lacks a line 'SwitchName=top Switches=...' that joins "
                            "its topmost switches"
                                                       : "a file holds one subnet");
            return false;
        }
    }
    return true;
}

bool cabling_finish(struct topology_reader *reader)
{
    unsigned last_line = reader->line;

    if (!find_far_ends(reader) || !join_links(reader) || !check_guids(reader))
        return false;
    topology_make_hosts(reader->topology, true);
    reader->line = last_line;
    if (!reader->topology->host_count)
        reader_fail(reader, "no host is described: " CUT_OFF ", or holds only switches");
    else if (!topology_settle_lids(reader->topology))
        reader_fail(reader, "the ports need more than the 49151 LIDs of a subnet");
    else
        return check_connected(reader);
    return false;
}
