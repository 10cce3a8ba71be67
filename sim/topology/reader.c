/* Reads a topology file, and makes sure that it describes one whole subnet. */
#include "sim/topology/reader.h"

#include "sim/input.h"

#include <string.h>

#define CUT_OFF "the file is cut off"

enum line_verdict reader_fail(struct topology_reader *reader, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    ibway_problems_add(reader->problems, MAX(reader->line, 1), IBWAY_PROBLEM_ERROR, "%s", message);
    return LINE_BAD;
}

struct topology_node *reader_add_node(struct topology_reader *reader, const char *id,
                                      bool is_switch, uint64_t guid, const char *description)
{
    const struct topology_node *first = g_hash_table_lookup(reader->nodes, id);

    if (first) {
        reader_fail(reader, "the node \"%.80s\" was already described on line %u", id, first->line);
        return NULL;
    }
    if (g_hash_table_size(reader->nodes) == IBWAY_MAX_UNICAST_LID) {
        reader_fail(reader, "there are more nodes than the 49151 LIDs of a subnet");
        return NULL;
    }
    reader->node = topology_add_node(reader->topology, is_switch, guid, g_strdup(description));
    reader->node->line = reader->line;
    g_hash_table_insert(reader->nodes, g_string_chunk_insert(reader->ids, id), reader->node);
    return reader->node;
}

struct claim *reader_add_claim(struct topology_reader *reader, struct topology_node *node,
                               uint64_t number, const char *far_id, uint64_t far_number)
{
    if (number < 1 || number > UINT8_MAX || far_number < 1 || far_number > UINT8_MAX) {
        reader_fail(reader, "ports are numbered from 1 to 255");
        return NULL;
    }

    const struct topology_port *first = topology_find_port(node, (unsigned)number);

    if (first) {
        reader_fail(reader, "port %u was already cabled on line %u", first->number, first->line);
        return NULL;
    }

    struct claim claim = {
        .port = topology_add_port(node, (uint8_t)number),
        .far_id = g_string_chunk_insert_const(reader->ids, far_id),
        .far_number = (uint8_t)far_number,
    };

    claim.port->line = reader->line;
    g_array_append_val(reader->claims, claim);
    return &g_array_index(reader->claims, struct claim, reader->claims->len - 1);
}

enum line_verdict reader_set_link(struct topology_reader *reader, struct claim *claim,
                                  uint64_t lanes, const char *speed)
{
    struct ibway_nearest nearest = {.word = speed};
    const struct link_speed *known = link_speed_find(speed, &nearest);

    if (!link_width_valid(lanes))
        return reader_fail(reader, "a link is 1x, 2x, 4x, 8x or 12x wide");
    if (!known && *speed != '?')
        return reader_fail(reader, "unknown link speed '%.16s'%s", speed,
                           ibway_nearest_hint(&nearest));
    claim->has_speed = true;
    claim->port->lanes = (uint8_t)lanes;
    if (known)
        claim->port->speed = known;
    return LINE_READ;
}

/* What ibnetdiscover and ibsim put between records. */
static bool is_remark(const char *line)
{
    static const char *const starts[] = {"Chassis", "Non-Chassis", "Hostname:", "DR path",
                                         "ibwarn",  "iberror",     "do "};

    for (size_t i = 0; i < G_N_ELEMENTS(starts); i++)
        if (g_ascii_strncasecmp(line, starts[i], strlen(starts[i])) == 0)
            return true;
    return strcasestr(line, "DR path slid") || strcasestr(line, ".c:");
}

/* A line of no known form. It is harmless as a banner before the records, or a prompt after. */
struct stray {
    unsigned line;
    char word[32];
};

static bool fail_at_stray(struct topology_reader *reader, const struct stray *stray)
{
    static const char *const words[] = {"Switch", "Ca",    "Hca",        "SW",
                                        "vendid", "devid", "switchguid", "caguid"};
    struct ibway_nearest nearest = {.word = stray->word};

    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        if (g_ascii_strcasecmp(stray->word, words[i]) != 0)
            ibway_nearest_offer(&nearest, words[i]);
    reader->line = stray->line;
    reader_fail(reader, "this line, starting '%s', is not a node, a link or a comment%s",
                stray->word, ibway_nearest_hint(&nearest));
    return false;
}

static bool is_last_line(struct ibway_lines *lines)
{
    struct ibway_problems ignored = {0};
    char *line;

    while ((line = ibway_lines_next(lines, &ignored)) && !*g_strchug(line))
        ;
    ibway_problems_clear(&ignored);
    return !line;
}

static bool read_lines(struct topology_reader *reader, struct ibway_lines *lines)
{
    size_t errors_before = reader->problems->errors;
    struct stray stray = {0};

    for (char *line; (line = ibway_lines_next(lines, reader->problems));) {
        line += strspn(line, " \t");
        reader->line = lines->number;
        if (*line == '#' || !*line)
            continue;

        bool in_records = reader->node != NULL;
        struct stray next = {.line = reader->line};

        g_strlcpy(next.word, line, MIN(strcspn(line, " \t=") + 1, sizeof next.word));
        /* Even before the first record, a link shows that the line above was meant as a node. */
        if (stray.line && *line == '[' && g_ascii_isdigit(line[1]))
            return fail_at_stray(reader, &stray);

        bool remark = is_remark(line);
        enum line_verdict verdict = topology_read_record(reader, line);

        if (verdict == LINE_FOREIGN)
            verdict = topology_read_port_list(reader, line);
        if (verdict == LINE_BAD && is_last_line(lines))
            reader_fail(reader, CUT_OFF " here, or its last line is damaged");
        if (verdict == LINE_BAD)
            return false;
        if (verdict == LINE_READ && in_records && stray.line)
            return fail_at_stray(reader, &stray);
        if (verdict == LINE_READ)
            stray.line = 0;
        else if (!remark && (!stray.line || !in_records))
            stray = next;
    }
    return reader->problems->errors == errors_before;
}

static bool check_ending(struct topology_reader *reader)
{
    const struct topology_node *last = reader->node;

    if (!last && !reader->heading_line)
        reader_fail(reader, "no switch or adapter is described: " CUT_OFF
                            ", or is not from ibnetdiscover or ibsim");
    else if (reader->heading_line || (!last->ports->len && !reader->lists_ports))
        reader_fail(reader, CUT_OFF " in the middle of a node");
    /* A port list counts each switch's ports down to 1, cabled or not. */
    else if (reader->lists_ports && last->is_switch && !reader->seen_first_port)
        reader_fail(reader, CUT_OFF " in the middle of a switch's ports");
    else
        return true;
    return false;
}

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

static bool join_links(struct topology_reader *reader)
{
    g_autoptr(GHashTable) claim_of = g_hash_table_new(NULL, NULL);
    GArray *claims = reader->claims;

    for (guint i = 0; i < claims->len; i++) {
        struct claim *claim = &g_array_index(claims, struct claim, i);

        g_hash_table_insert(claim_of, claim->port, claim);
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
        /* ibnetdiscover ends each link's line with its speed. */
        if (i == claims->len - 1 && far->has_speed && !claim->has_speed) {
            reader_fail(reader, CUT_OFF " in the middle of this line");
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
            reader_fail(reader, "no cable leads from here to line %u: a file holds one subnet",
                        start->line);
            return false;
        }
    }
    return true;
}

static bool finish(struct topology_reader *reader)
{
    unsigned last_line = reader->line;

    if (!check_ending(reader) || !find_far_ends(reader) || !join_links(reader) ||
        !check_guids(reader))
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

struct topology *topology_parse(const char *text, size_t size, struct ibway_problems *problems)
{
    g_autoptr(GHashTable) nodes = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GStringChunk) ids = g_string_chunk_new(4096);
    g_autoptr(GArray) claims = g_array_new(false, false, sizeof(struct claim));
    struct topology_reader reader = {
        .topology = topology_new(),
        .problems = problems,
        .nodes = nodes,
        .ids = ids,
        .claims = claims,
    };
    struct ibway_lines lines;

    ibway_lines_open(&lines, text, size);

    bool ok = read_lines(&reader, &lines) && finish(&reader);

    ibway_lines_close(&lines);
    if (!ok)
        g_clear_pointer(&reader.topology, topology_free);
    return reader.topology;
}

struct topology *topology_load(const char *path, GError **error)
{
    size_t size;
    g_autofree char *text = input_read(path, TOPOLOGY_MAX_FILE_SIZE, &size, error);
    struct ibway_problems problems = {0};
    struct topology *topology = text ? topology_parse(text, size, &problems) : NULL;

    if (text && !topology)
        input_report(error, path, &problems);
    return topology;
}
