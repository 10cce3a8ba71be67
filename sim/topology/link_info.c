/*
 * Reads the output of iblinkinfo, with or without -l. The nodes are made at the end, since only
 * the lines that follow show whether a line of -l is a switch's.
 */
#include "sim/topology/reader.h"
#include "sim/topology/scan.h"

#include <string.h>

/* The GUIDs of one adapter's ports are no further apart than this. */
#define WIDEST_GUID_STEP 16
#define MAX_ENTRIES (4U * 1024 * 1024)

struct link_end {
    uint64_t guid; /* 0 where the line has none */
    uint64_t lid;
    uint64_t number;
};

enum entry_type { ENTRY_PORT, ENTRY_SWITCH, ENTRY_ADAPTER, ENTRY_ROUTER };

/* A port, or a heading, of which only `description` and `near.guid` are known. */
struct entry {
    enum entry_type type;
    unsigned line;
    const char *description; /* NULL for a port under a heading */
    struct link_end near;
    struct link_end far; /* port 0 if there is no cable */
    uint64_t lanes;
    const char *speed;
};

static enum line_verdict add_entry(struct topology_reader *reader, struct entry *entry,
                                   char *description)
{
    if (!reader->entries)
        reader->entries = g_array_new(false, false, sizeof(*entry));
    if (reader->entries->len == MAX_ENTRIES)
        return reader_fail(reader, "there are more than the limit of %u ports", MAX_ENTRIES);
    entry->line = reader->line;
    if (description)
        entry->description = g_string_chunk_insert_const(reader->ids, g_strstrip(description));
    g_array_append_vals(reader->entries, entry, 1);
    return LINE_READ;
}

static bool scan_guid(char **at, uint64_t *guid)
{
    return scan_text(at, "0x") && scan_number(at, 16, guid);
}

/* "Switch: 0x... leaf1:", "CA: cn01 mlx5_0:" or "Router: name:". Old versions have "Switch 0x". */
static enum line_verdict read_heading(struct topology_reader *reader, char *at)
{
    struct entry entry = {0};

    if (scan_keyword(&at, "Switch")) {
        scan_text(&at, ":");
        entry.type = scan_guid(&at, &entry.near.guid) ? ENTRY_SWITCH : ENTRY_PORT;
    } else if (scan_text(&at, "CA:")) {
        entry.type = ENTRY_ADAPTER;
    } else if (scan_text(&at, "Router:")) {
        entry.type = ENTRY_ROUTER;
    }
    if (entry.type == ENTRY_PORT)
        return LINE_FOREIGN;

    char *colon = strrchr(at, ':');

    if (!colon)
        return reader_fail(reader, "a node's heading ends with a colon");
    *colon = '\0';
    return add_entry(reader, &entry, at);
}

/* 4    1[  ], where the brackets may hold the number on a chassis. */
static bool scan_lid_and_port(char **at, struct link_end *end)
{
    uint64_t outside;

    if (!scan_number(at, 10, &end->lid) || !scan_number(at, 10, &end->number) ||
        !scan_text(at, "["))
        return false;
    scan_number(at, 10, &outside);
    return scan_text(at, "]");
}

/* 4X 10.0 Gbps (FDR10) Active/ LinkUp */
static bool scan_state(struct topology_reader *reader, char *state, struct entry *entry)
{
    bool fdr10 = strcasestr(state, "FDR10");

    if (!scan_number(&state, 10, &entry->lanes) || !scan_text(&state, "X"))
        return false;
    skip_spaces(&state);
    state[strcspn(state, " \tGg")] = '\0';
    entry->speed = g_string_chunk_insert_const(reader->ids, fdr10 ? "FDR10" : speed_name_of(state));
    return true;
}

/* [GUID ["near"]] LID PORT[  ] ==( state )==> [GUID] LID PORT[  ] "far" ( remarks ) */
static enum line_verdict read_port(struct topology_reader *reader, char *at)
{
    struct entry entry = {.type = ENTRY_PORT};
    char *description = scan_guid(&at, &entry.near.guid) ? scan_description(&at) : NULL;
    bool is_port = scan_lid_and_port(&at, &entry.near) && scan_text(&at, "==(");
    char *far = is_port ? strstr(at, "==>") : NULL;

    if (!is_port && !description)
        return LINE_FOREIGN;
    if (far) {
        *far = '\0';
        far += strlen("==>");
        if (scan_text(&far, "[") || scan_text(&far, "\"Port not available\""))
            return add_entry(reader, &entry, description);
        scan_guid(&far, &entry.far.guid);
    }
    if (!far || !scan_lid_and_port(&far, &entry.far) || !scan_description(&far) ||
        !strchr(far, ')') || !scan_state(reader, at, &entry))
        return reader_fail(reader, "a port's line is LID PORT[ ] ==( WIDTH SPEED STATE )==> LID "
                                   "PORT[ ] \"far node\" ( )");
    return add_entry(reader, &entry, description);
}

enum line_verdict topology_read_link_info(struct topology_reader *reader, char *line)
{
    enum line_verdict verdict = read_heading(reader, line);

    return verdict == LINE_FOREIGN ? read_port(reader, line) : verdict;
}

/* Without -l a far end is known only by its LID, which may repeat, so both ends name a port. */
static char *port_id(const struct link_end *near, const struct link_end *far, bool by_guid)
{
    if (by_guid)
        return g_strdup_printf("port %u of 0x%016" G_GINT64_MODIFIER "x", (unsigned)near->number,
                               near->guid);
    return g_strdup_printf("port %u of LID %u, cabled to port %u of LID %u", (unsigned)near->number,
                           (unsigned)near->lid, (unsigned)far->number, (unsigned)far->lid);
}

static bool add_port(struct topology_reader *reader, const struct entry *entry)
{
    struct topology_node *node = reader->node;
    bool by_guid = entry->description != NULL;

    if (!node || (!node->is_switch && !entry->near.guid && entry->far.number))
        return REFUSE(reader, "this port follows no heading of its kind of node");
    node->port_count = (uint8_t)MAX(node->port_count, MIN(entry->near.number, UINT8_MAX));
    if (node->is_switch)
        node->lid = lid_or_none(entry->near.lid);
    else if (!node->guid)
        node->guid = entry->near.guid;
    if (!entry->far.number)
        return true;

    g_autofree char *id = port_id(&entry->near, &entry->far, by_guid);
    g_autofree char *far_id = port_id(&entry->far, &entry->near, by_guid);

    if (!g_hash_table_insert(reader->nodes, g_string_chunk_insert(reader->ids, id), node))
        return REFUSE(reader, "%s is listed twice%s", id,
                      by_guid ? "" : "; where LIDs repeat, use iblinkinfo -l");

    struct claim *claim =
        reader_add_claim(reader, node, entry->near.number, far_id, entry->far.number);

    if (!claim)
        return false;
    claim->port->guid = entry->near.guid;
    claim->port->lid = lid_or_none(entry->near.lid);
    return reader_set_link(reader, claim, entry->lanes, entry->speed) == LINE_READ;
}

/* With -l, a node's ports are listed together and in order. A switch's all have one GUID. */
static bool is_same_node(const struct entry *before, const struct entry *entry)
{
    uint64_t step = entry->near.guid - before->near.guid;

    return before->description == entry->description && before->near.number < entry->near.number &&
           step <= WIDEST_GUID_STEP;
}

/*
 * A dump ends with the node that it was made on. One that ends with a switch may have lost its last
 * ports, with all that lies behind them, and only the count of its ports can show that.
 */
static bool check_last_switch(struct topology_reader *reader)
{
    static const uint8_t sizes[] = {8,  12, 16, 24, 32, 36,  37,  40,  41, 64,
                                    65, 72, 73, 80, 81, 128, 129, 144, 145};
    const GPtrArray *switches = reader->topology->switches;
    uint8_t count = reader->node->port_count;

    for (guint i = 0; i + 1 < switches->len; i++)
        if (((const struct topology_node *)switches->pdata[i])->port_count == count)
            return true;
    if (!memchr(sizes, count, sizeof sizes))
        return REFUSE(reader,
                      CUT_OFF " after port %u of a switch; a dump that is made on a host "
                              "ends with that host",
                      count);
    ibway_problems_add(reader->problems, reader->line, IBWAY_PROBLEM_WARNING,
                       "the file ends at port %u of a switch; if that has more, " CUT_OFF, count);
    return true;
}

bool topology_build_link_info(struct topology_reader *reader)
{
    const struct entry *entries = (const void *)reader->entries->data;
    guint count = reader->entries->len;

    for (guint i = 0; i < count; i++) {
        const struct entry *entry = &entries[i];
        bool is_heading = entry->type != ENTRY_PORT;

        reader->line = entry->line;
        if (is_heading || (entry->description && !(i && is_same_node(entry - 1, entry)))) {
            g_autofree char *id = g_strdup_printf("line %u", entry->line);
            bool is_switch = is_heading ? entry->type == ENTRY_SWITCH
                                        : i + 1 < count && entry[1].near.guid == entry->near.guid;

            if (!reader_add_node(reader, id, is_switch, entry->near.guid, entry->description))
                return false;
            reader->node->is_router = entry->type == ENTRY_ROUTER;
        }
        if (!is_heading && !add_port(reader, entry))
            return false;
    }
    if (entries[count - 1].type != ENTRY_PORT)
        return REFUSE(reader, CUT_OFF " in the middle of a node");
    return !reader->node->is_switch || check_last_switch(reader);
}
