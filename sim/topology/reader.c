/* Collects the nodes and links that the readers of each format find. */
#include "sim/topology/reader.h"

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
    if (reader->topology->switches->len + reader->topology->adapters->len ==
        IBWAY_MAX_UNICAST_LID) {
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

const char *speed_name_of(const char *text)
{
    static const char *const names[][3] = {
        {"SDR", "2.5", "2.5"},    {"DDR", "5", "5.0"},       {"QDR", "10", "10.0"},
        {"FDR", "14", "14.0625"}, {"EDR", "25", "25.78125"}, {"HDR", "50", "53.125"},
        {"NDR", "100", "106.25"}, {"XDR", "200", "212.5"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (strcmp(text, names[i][1]) == 0 || strcmp(text, names[i][2]) == 0)
            return names[i][0];
    return text;
}
