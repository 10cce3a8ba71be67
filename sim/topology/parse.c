/* Reads a topology file of any format, line by line. */
#include "sim/input.h"
#include "sim/topology/cabling.h"

#include <string.h>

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

static bool check_ending(struct topology_reader *reader)
{
    const struct topology_node *last = reader->node;

    if (!last && !reader->heading_line)
        reader_fail(reader, "no switch or adapter is described: " CUT_OFF
                            ", or is not from ibnetdiscover, iblinkinfo, OpenSM, Slurm or ibsim");
    else if (reader->heading_line || (!last->ports->len && !reader->lists_ports))
        reader_fail(reader, CUT_OFF " in the middle of a node");
    /* A port list counts each switch's ports down to 1, cabled or not. */
    else if (reader->lists_ports && last->is_switch && !reader->seen_first_port)
        reader_fail(reader, CUT_OFF " in the middle of a switch's ports");
    else
        return true;
    return false;
}

static const struct {
    enum line_verdict (*read)(struct topology_reader *reader, char *line);
    bool (*finish)(struct topology_reader *reader);
} formats[FORMAT_COUNT] = {
    [FORMAT_NONE] = {NULL, check_ending},
    [FORMAT_RECORDS] = {topology_read_record, check_ending},
    [FORMAT_PORT_LIST] = {topology_read_port_list, check_ending},
    [FORMAT_LINK_INFO] = {topology_read_link_info, topology_build_link_info},
    [FORMAT_SUBNET_LIST] = {topology_read_subnet_list, topology_check_subnet_list},
    [FORMAT_SLURM] = {topology_read_slurm, topology_build_slurm},
};

/* The first line that a format can read decides the format of the file. */
static enum line_verdict read_line(struct topology_reader *reader, char *line)
{
    if (reader->format)
        return formats[reader->format].read(reader, line);
    for (enum format format = FORMAT_RECORDS; format < FORMAT_COUNT; format++) {
        g_autofree char *copy = g_strdup(line);
        enum line_verdict verdict = formats[format].read(reader, copy);

        if (verdict != LINE_FOREIGN) {
            reader->format = format;
            return verdict;
        }
    }
    return LINE_FOREIGN;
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

        bool in_records = reader->node || reader->entries;
        struct stray next = {.line = reader->line};

        g_strlcpy(next.word, line, MIN(strcspn(line, " \t=") + 1, sizeof next.word));
        /* Even before the first record, a link shows that the line above was meant as a node. */
        if (stray.line && *line == '[' && g_ascii_isdigit(line[1]))
            return fail_at_stray(reader, &stray);

        bool remark = is_remark(line);
        enum line_verdict verdict = read_line(reader, line);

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

struct topology *topology_parse(const char *text, size_t size, struct ibway_problems *problems)
{
    g_autoptr(GHashTable) nodes = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GStringChunk) ids = g_string_chunk_new(4096);
    g_autoptr(GArray) claims = g_array_new(false, false, sizeof(struct claim));
    g_autoptr(GString) continued = g_string_new(NULL);
    struct topology_reader reader = {
        .topology = topology_new(),
        .problems = problems,
        .nodes = nodes,
        .ids = ids,
        .claims = claims,
        .continued = continued,
        .ends_line = input_ends_line(text, size),
    };
    struct ibway_lines lines;

    ibway_lines_open(&lines, text, size);

    bool ok = read_lines(&reader, &lines) && formats[reader.format].finish(&reader) &&
              cabling_finish(&reader);

    ibway_lines_close(&lines);
    g_clear_pointer(&reader.entries, g_array_unref);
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
    else
        input_warn(path, &problems);
    return topology;
}
