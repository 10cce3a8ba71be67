/* Reads OpenSM's partitions.conf. Where OpenSM's reading may surprise, this follows and warns. */
#include "sim/input.h"
#include "sim/policy/partitions.h"
#include "sim/policy/ranges.h"

#include <arpa/inet.h>
#include <string.h>

#define OPENSM_LONGEST_LINE 4093
#define MAX_SL 15

struct reader {
    struct partitions *partitions;
    struct ibway_problems *problems;
    unsigned line;
    unsigned open_line; /* of the definition that still lacks its semicolon, or 0 */
    bool wants_more;    /* its text so far ends with a colon or a comma */
    bool has_definition;
    uint16_t pkey;
    uint8_t sl;
    bool full_by_default;
    bool index0;
};

#define REFUSE(reader, ...) \
    (ibway_problems_add((reader)->problems, (reader)->line, IBWAY_PROBLEM_ERROR, __VA_ARGS__), \
     false)
#define WARN(reader, ...) \
    ibway_problems_add((reader)->problems, (reader)->line, IBWAY_PROBLEM_WARNING, __VA_ARGS__)

/* OpenSM takes any beginning of a keyword for the keyword, even an empty one. */
static bool abbreviates(const char *word, const char *keyword)
{
    return g_str_has_prefix(keyword, word);
}

/* Takes NAME or NAME=VALUE off a list with commas. `*value` is NULL without an equals sign. */
static char *take_item(char **list, char **value)
{
    *value = strsep(list, ",");

    char *name = strsep(value, "=");

    if (*value)
        g_strstrip(*value);
    return name ? g_strstrip(name) : NULL;
}

/* `both` adds a limited entry beside the full one, which reaches no further port. */
static bool read_membership(const char *word, bool *full)
{
    bool is_full = abbreviates(word, "full") || abbreviates(word, "both");

    if (!is_full && !abbreviates(word, "limited"))
        return false;
    *full = is_full;
    return true;
}

static void read_flag(struct reader *reader, const char *flag, const char *value)
{
    /* In the order in which OpenSM tries them. All but sl and defmember are for multicast groups.
     */
    static const char *const flags[] = {"mtu", "rate",      "scope", "Q_Key",    "TClass",
                                        "sl",  "FlowLabel", "ipoib", "defmember"};
    struct ibway_nearest nearest = {.word = flag};
    const char *meant = NULL;
    uint64_t sl;

    for (size_t i = 0; !meant && i < G_N_ELEMENTS(flags); i++) {
        meant = abbreviates(flag, flags[i]) ? flags[i] : NULL;
        ibway_nearest_offer(&nearest, flags[i]);
    }
    ibway_nearest_offer(&nearest, "indx0");
    if (strcmp(flag, "indx0") == 0) {
        reader->index0 = true;
    } else if (!meant) {
        WARN(reader, "OpenSM ignores the unknown flag '%.40s'%s", flag,
             ibway_nearest_hint(&nearest));
    } else if (strcmp(meant, "sl") == 0) {
        if (value && policy_number(value, &sl) && sl <= MAX_SL)
            reader->sl = (uint8_t)sl;
        else
            WARN(reader, "OpenSM ignores an sl that is not from 0 to %d", MAX_SL);
    } else if (strcmp(meant, "defmember") == 0) {
        if (!value || !read_membership(value, &reader->full_by_default))
            WARN(reader, "OpenSM ignores a defmember that is not full, limited or both");
    }
}

/* NAME=PKEY, FLAG, FLAG=VALUE */
static bool read_definition(struct reader *reader, char *text)
{
    char *id, *value;
    const char *name = take_item(&text, &id);
    uint64_t pkey = 0;

    if (!id && g_ascii_isdigit(*name)) {
        id = (char *)name;
        name = "";
    }
    if (id && !policy_number(id, &pkey))
        return REFUSE(reader, "'%.40s' is not a pkey, such as 0x8001", id);
    if (pkey > UINT16_MAX)
        WARN(reader, "a pkey has 16 bits, so OpenSM takes %s for 0x%04x", id, (uint16_t)pkey);
    reader->sl = 0;
    reader->full_by_default = reader->index0 = false;
    for (const char *flag; (flag = take_item(&text, &value));)
        read_flag(reader, flag, value);

    struct partition *partition = partitions_define(reader->partitions, name, (uint16_t)pkey);

    if (!partition)
        return REFUSE(reader, "no pkey is left for this partition");
    partition->sl = reader->sl;
    reader->pkey = partition->pkey;
    reader->open_line = reader->line;
    reader->has_definition = true;
    return true;
}

static bool refuse_full_table(struct reader *reader)
{
    return REFUSE(reader, "a port is in more than the limit of %d partitions", POLICY_MAX_PKEYS);
}

static bool read_member(struct reader *reader, const char *name, const char *kind)
{
    static const struct {
        const char *word;
        unsigned types;
    } keywords[] = {{"NONE", 0},
                    {"ALL", EVERY_NODE_TYPE},
                    {"ALL_CAS", 1U << NODE_ADAPTER},
                    {"ALL_SWITCHES", 1U << NODE_SWITCH},
                    {"ALL_ROUTERS", 1U << NODE_ROUTER}};
    struct ibway_nearest nearest = {.word = name};
    bool full = !kind && reader->full_by_default;
    uint64_t guid;
    uint32_t port;

    if (kind && !read_membership(kind, &full))
        WARN(reader, "'%.40s' is not full, limited or both, so OpenSM takes it for limited", kind);

    struct membership member = {reader->pkey | (full ? IBWAY_PKEY_FULL : 0), reader->index0};

    if (policy_number(name, &guid) && guid) {
        if (policy_ports_find(partitions_ports(reader->partitions), guid, &port))
            return partitions_add_port(reader->partitions, port, member) ||
                   refuse_full_table(reader);
        WARN(reader, "no port of the topology has the GUID %s", name);
        return true;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(keywords); i++) {
        if (abbreviates(name, keywords[i].word))
            return partitions_add_types(reader->partitions, keywords[i].types, member) ||
                   refuse_full_table(reader);
        ibway_nearest_offer(&nearest, keywords[i].word);
    }
    if (abbreviates(name, "SELF"))
        return partitions_add_sm(reader->partitions, member) || refuse_full_table(reader);
    if (strcmp(name, "ALL_VCAS") == 0)
        return REFUSE(reader, "ALL_VCAS is a vendor's extension, and is not modelled");
    ibway_nearest_offer(&nearest, "SELF");
    return REFUSE(reader, "'%.40s' is not a port GUID, ALL or SELF%s", name,
                  kind && strchr(kind, ':') ? "; does the partition above lack its ';'?"
                                            : ibway_nearest_hint(&nearest));
}

/* OpenSM then takes what an earlier line left in its buffer for a definition. */
static void warn_of_overrun(struct reader *reader, const char *place)
{
    WARN(reader, "OpenSM reads past a ';' %s, and may drop the file; put it right after a member",
         place);
}

/* A multicast group and its flags take the rest of the line, and affect no path. */
static bool check_group(struct reader *reader, const char *mgid, bool has_flags, bool is_last)
{
    struct in6_addr gid;

    if (!mgid)
        return REFUSE(reader, "mgid needs a value, as in mgid=ff12:401b::1");
    if (inet_pton(AF_INET6, mgid, &gid) == 1 && IN6_IS_ADDR_MULTICAST(&gid)) {
        if (is_last && !has_flags)
            warn_of_overrun(reader, "that follows an mgid");
        return true;
    }
    /* OpenSM passes over such a group, but before a ';' it takes the flags for a definition. */
    ibway_problems_add(reader->problems, reader->line,
                       is_last && has_flags ? IBWAY_PROBLEM_ERROR : IBWAY_PROBLEM_WARNING,
                       "'%.60s' is not a multicast GID", mgid);
    return !is_last || !has_flags;
}

/* The part of a line up to its end or, if `is_last`, up to a semicolon. */
static bool read_part(struct reader *reader, char *text, bool is_last)
{
    char *members = text, *value;

    reader->wants_more = g_str_has_suffix(text, ",") || g_str_has_suffix(text, ":");
    if (!reader->open_line) {
        strsep(&members, ":");
        if (!members)
            return REFUSE(reader, "a partition starts with NAME=PKEY, its flags and a ':', all on "
                                  "one line");
        if (!read_definition(reader, text))
            return false;
    } else if (strchr(text, ':') && !strstr(text, "mgid")) {
        return REFUSE(reader, "the partition on line %u lacks its ';'", reader->open_line);
    }
    for (const char *name; (name = take_item(&members, &value));) {
        if (strcmp(name, "mgid") == 0)
            return check_group(reader, value, members != NULL, is_last);
        if (!read_member(reader, name, value))
            return false;
    }
    return true;
}

static bool read_line(struct reader *reader, char *line)
{
    if (strlen(line) > OPENSM_LONGEST_LINE)
        WARN(reader, "OpenSM cuts a line after %d bytes, and would misread this one",
             OPENSM_LONGEST_LINE);
    line[strcspn(line, "#")] = '\0';
    for (char *part; (part = strsep(&line, ";"));) {
        if (*g_strstrip(part) && !read_part(reader, part, line != NULL))
            return false;
        if (line && !reader->open_line)
            return REFUSE(reader, "this ';' ends no partition");
        if (line && !*part)
            warn_of_overrun(reader, "that starts a line");
        if (line)
            reader->open_line = 0;
    }
    return true;
}

static bool finish(struct reader *reader, bool ends_line)
{
    const GArray *ports = partitions_ports(reader->partitions);
    uint16_t table[2 * POLICY_MAX_PKEYS];

    reader->line = MAX(reader->line, 1);
    if (reader->open_line && (reader->wants_more || !ends_line))
        return REFUSE(reader, "the file is cut off: the partition on line %u has no ';'",
                      reader->open_line);
    if (reader->open_line)
        WARN(reader, "the partition on line %u has no ';'; is the file cut off?",
             reader->open_line);
    if (!reader->has_definition) {
        WARN(reader, "no partition is defined, so all ports are full members of the default one");
        partitions_open_default(reader->partitions);
    }
    for (uint32_t port = 0; port < ports->len; port++)
        if (partitions_table(reader->partitions, port, table) > POLICY_MAX_PKEYS)
            return refuse_full_table(reader);
    return true;
}

bool partitions_read(struct partitions *partitions, const char *text, size_t size,
                     struct ibway_problems *problems)
{
    struct reader reader = {.partitions = partitions, .problems = problems};
    struct ibway_lines lines;
    bool ok = true;

    ibway_lines_open(&lines, text, size);
    for (char *line; ok && (line = ibway_lines_next(&lines, problems));) {
        reader.line = lines.number;
        ok = read_line(&reader, line);
    }
    ok = ok && !lines.failed && finish(&reader, input_ends_line(text, size));
    ibway_lines_close(&lines);
    return ok;
}
