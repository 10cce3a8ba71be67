/* Reads OpenSM's dump of all path records, piece by piece, keeping only some ports' sections. */
#include "engine/config/files.h"

#include <glib.h>
#include <string.h>

#define LID_COUNT (IBWAY_MAX_UNICAST_LID + 1)
#define MAX_SL 15
#define MAX_CODE 0x3f

struct row {
    unsigned line;
    uint16_t dlid;
    uint8_t sl;
    uint8_t mtu_code;
    uint8_t rate_code;
};

struct section {
    uint64_t guid;
    uint16_t lid; /* 0 until its heading is met */
    GArray *rows;
};

struct ibway_routes {
    struct ibway_problems *problems;
    struct section *sections;
    size_t section_count;
    struct section *current; /* NULL in a section that is not kept */
    bool check_all;
    bool seen_heading;
    struct ibway_lines lines;
    uint64_t guid_of_lid[LID_COUNT];
};

#define SKIP(routes, ...) \
    ibway_problems_add((routes)->problems, (routes)->lines.number, IBWAY_PROBLEM_WARNING, \
                       __VA_ARGS__)

struct ibway_routes *ibway_routes_new(const uint64_t *port_guids, size_t count, bool check_all,
                                      struct ibway_problems *problems)
{
    struct ibway_routes *routes = g_new0(struct ibway_routes, 1);

    routes->problems = problems;
    routes->check_all = check_all;
    routes->sections = g_new0(struct section, count);
    routes->section_count = count;
    for (size_t i = 0; i < count; i++) {
        routes->sections[i].guid = port_guids[i];
        routes->sections[i].rows = g_array_new(FALSE, FALSE, sizeof(struct row));
    }
    return routes;
}

void ibway_routes_free(struct ibway_routes *routes)
{
    if (!routes)
        return;
    for (size_t i = 0; i < routes->section_count; i++)
        g_array_free(routes->sections[i].rows, TRUE);
    ibway_lines_close(&routes->lines);
    g_free(routes->sections);
    g_free(routes);
}

static struct section *find_section(const struct ibway_routes *routes, uint64_t guid)
{
    for (size_t i = 0; i < routes->section_count; i++)
        if (routes->sections[i].guid == guid)
            return &routes->sections[i];
    return NULL;
}

static size_t split_at(char *line, char separator, char **words, size_t capacity)
{
    for (char *at = line; *at; at++)
        if (*at == separator)
            *at = ' ';
    return ibway_split_words(line, words, capacity);
}

static bool is_word(const char *word, const char *expected)
{
    return g_ascii_strcasecmp(word, expected) == 0;
}

/* Channel Adapter 0x0002c90300000001, base LID 3, "node1 HCA-1", port 1 */
static void read_heading(struct ibway_routes *routes, char *line)
{
    char *words[6];
    size_t count = split_at(line, ',', words, G_N_ELEMENTS(words));
    size_t at = count > 0 && is_word(words[0], "Channel") ? 2 : 1;
    uint64_t guid, lid;

    /* Rows under a heading that cannot be read must not be taken for the section before. */
    routes->current = NULL;
    routes->seen_heading = true;
    if (count < at + 4 || !is_word(words[at + 1], "base") || !is_word(words[at + 2], "LID")) {
        SKIP(routes, "expected a heading such as 'Channel Adapter GUID, base LID N', "
                     "or a row 'LID : SL : MTU : RATE'");
    } else if (!ibway_parse_hex(words[at], UINT64_MAX, &guid) || guid == 0) {
        SKIP(routes, "'%.80s' is not a GUID", words[at]);
    } else if (!ibway_parse_number(words[at + 3], IBWAY_MAX_UNICAST_LID, &lid) || lid == 0) {
        SKIP(routes, "'%.80s' is not a unicast LID", words[at + 3]);
    } else if (routes->guid_of_lid[lid] && routes->guid_of_lid[lid] != guid) {
        SKIP(routes, "LID %u already belongs to another port", (unsigned)lid);
    } else {
        routes->guid_of_lid[lid] = guid;
        routes->current = find_section(routes, guid);
        if (routes->current) {
            routes->current->lid = (uint16_t)lid;
            g_array_set_size(routes->current->rows, 0);
        }
    }
}

/* 0x00CB : 0 : 4 : 6 */
static void read_row(struct ibway_routes *routes, char *line)
{
    char *words[4];
    size_t count = split_at(line, ':', words, G_N_ELEMENTS(words));
    uint64_t lid, sl, mtu, rate;

    if (count >= 2 && is_word(words[1], "UNREACHABLE"))
        return;
    if (count < 4) {
        SKIP(routes, "expected 'LID : SL : MTU : RATE', or 'LID : UNREACHABLE'");
    } else if (!routes->seen_heading) {
        SKIP(routes, "this row comes before any port's heading");
    } else if (!ibway_parse_number(words[0], IBWAY_MAX_UNICAST_LID, &lid) || lid == 0) {
        SKIP(routes, "'%.80s' is not a unicast LID", words[0]);
    } else if (!ibway_parse_number(words[1], MAX_SL, &sl)) {
        SKIP(routes, "the SL must be from 0 to %d, not '%.80s'", MAX_SL, words[1]);
    } else if (!ibway_parse_number(words[2], MAX_CODE, &mtu) || !ibway_mtu_bytes((uint8_t)mtu)) {
        SKIP(routes, "'%.80s' is not an MTU code, from 1 (256 bytes) to 5 (4096)", words[2]);
    } else if (!ibway_parse_number(words[3], MAX_CODE, &rate) || !ibway_rate_mbps((uint8_t)rate)) {
        SKIP(routes, "'%.80s' is not a rate code, such as 3 (10 Gb/s) or 16 (100)", words[3]);
    } else if (routes->current && routes->current->rows->len < LID_COUNT) {
        struct row row = {routes->lines.number, (uint16_t)lid, (uint8_t)sl, (uint8_t)mtu,
                          (uint8_t)rate};

        g_array_append_val(routes->current->rows, row);
    }
}

static bool starts_with(const char *line, const char *word)
{
    return g_ascii_strncasecmp(line, word, strlen(word)) == 0;
}

static void read_line(struct ibway_routes *routes, char *line)
{
    line += strspn(line, " \t");
    if (*line == '\0' || *line == '#')
        return;
    if (g_ascii_isdigit(*line)) {
        if (routes->current || routes->check_all || !routes->seen_heading)
            read_row(routes, line);
    } else if (starts_with(line, "Channel") || starts_with(line, "Switch") ||
               starts_with(line, "Router") || strchr(line, ',')) {
        read_heading(routes, line);
    } else {
        SKIP(routes, "expected a port's heading, or a row 'LID : SL : MTU : RATE'");
    }
}

static bool read_piece(struct ibway_routes *routes, const char *bytes, size_t size, bool last)
{
    ibway_lines_feed(&routes->lines, bytes, size, last);
    for (char *line; (line = ibway_lines_next(&routes->lines, routes->problems));)
        read_line(routes, line);
    return !routes->lines.failed;
}

bool ibway_routes_feed(struct ibway_routes *routes, const char *bytes, size_t size)
{
    return read_piece(routes, bytes, size, false);
}

void ibway_routes_finish(struct ibway_routes *routes)
{
    read_piece(routes, "", 0, true);

    for (size_t i = 0; i < routes->section_count; i++) {
        const GArray *rows = routes->sections[i].rows;
        unsigned missing = 0;
        const struct row *first = NULL;

        for (size_t n = 0; n < rows->len; n++) {
            const struct row *row = &g_array_index(rows, struct row, n);

            if (!routes->guid_of_lid[row->dlid] && missing++ == 0)
                first = row;
        }
        if (first)
            ibway_problems_add(routes->problems, first->line, IBWAY_PROBLEM_WARNING,
                               "no heading gives a GUID for LID %u; %u such row%s left out",
                               first->dlid, missing, missing == 1 ? " is" : "s are");
    }
    routes->problems = NULL;
}

bool ibway_routes_next(const struct ibway_routes *routes, const struct ibway_gid *sgid,
                       size_t *cursor, struct ibway_path *path)
{
    const struct section *section = find_section(routes, ibway_gid_guid(sgid));

    while (section && *cursor < section->rows->len) {
        const struct row *row = &g_array_index(section->rows, struct row, (*cursor)++);
        uint64_t guid = routes->guid_of_lid[row->dlid];

        if (!guid)
            continue;
        *path = (struct ibway_path){
            .sgid = *sgid,
            .dgid = ibway_gid_make(ibway_gid_prefix(sgid), guid),
            .slid = section->lid,
            .dlid = row->dlid,
            .reversible = true,
            .sl = row->sl,
            .mtu = ibway_exactly(row->mtu_code),
            .rate = ibway_exactly(row->rate_code),
        };
        return true;
    }
    return false;
}
