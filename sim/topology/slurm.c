/* Reads Slurm's topology.conf, which says only which hosts and switches hang on which switch. */
#include "engine/config/hostlist.h"
#include "sim/topology/reader.h"
#include "sim/topology/scan.h"

#include <string.h>

#define ADAPTER_GUIDS UINT64_C(0x0002c90500000000)
#define SWITCH_GUIDS UINT64_C(0x0002c90400000000)
/* Sites describe a whole director as one switch. Past this many cables it gets line cards. */
#define MOST_DIRECT_CABLES ((size_t)128)
#define MOST_CABLES 262144

/* One switch's line. */
struct entry {
    unsigned line;
    const char *name;
    const char *switches;
    const char *nodes;
};

static enum line_verdict read_setting(struct topology_reader *reader, struct entry *entry,
                                      const char *key, const char *value)
{
    const char *speed = NULL; /* Slurm gives it no unit, and makes no use of it */
    const struct {
        const char *key;
        const char **value;
    } settings[] = {{"SwitchName", &entry->name},
                    {"Switches", &entry->switches},
                    {"Nodes", &entry->nodes},
                    {"LinkSpeed", &speed}};
    struct ibway_nearest nearest = {.word = key};

    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        ibway_nearest_offer(&nearest, settings[i].key);
        if (g_ascii_strcasecmp(key, settings[i].key) != 0)
            continue;
        if (!*value || *settings[i].value)
            return reader_fail(reader, "%s needs one value", settings[i].key);
        *settings[i].value = g_string_chunk_insert(reader->ids, value);
        return LINE_READ;
    }
    return reader_fail(reader, "unknown setting '%.40s'%s", key, ibway_nearest_hint(&nearest));
}

static enum line_verdict read_settings(struct topology_reader *reader, char *at)
{
    struct entry entry = {.line = reader->line};

    for (skip_spaces(&at); *at; skip_spaces(&at)) {
        g_autofree char *key = g_strndup(at, strcspn(at, "= \t"));

        at += strlen(key);

        bool has_value = scan_text(&at, "=");

        skip_spaces(&at);

        const char *quoted = scan_quoted(&at);
        g_autofree char *value = quoted ? g_strdup(quoted) : g_strndup(at, strcspn(at, " \t"));

        at += quoted ? 0 : strlen(value);
        if (read_setting(reader, &entry, key, has_value ? value : "") == LINE_BAD)
            return LINE_BAD;
    }
    if (!entry.name || (!entry.switches && !entry.nodes))
        return reader_fail(reader, "a switch's line has SwitchName=, and Switches= or Nodes=");
    g_array_append_val(reader->entries, entry);
    return LINE_READ;
}

/* SwitchName=leaf1 Nodes=cn[01-18] */
enum line_verdict topology_read_slurm(struct topology_reader *reader, char *line)
{
    char *at = line;

    if (scan_keyword(&at, "BlockName") || scan_keyword(&at, "BlockSizes"))
        return reader_fail(reader, "BlockName and BlockSizes say nothing of switches, and are not "
                                   "read: use the file of topology/tree");
    if (scan_keyword(&at, "Include") && *at && strchr(" \t", *at))
        return reader_fail(reader, "Include is not read: join the files into one");
    if (!reader->entries && !strcasestr(line, "SwitchName"))
        return LINE_FOREIGN;
    if (!reader->entries)
        reader->entries = g_array_new(false, false, sizeof(struct entry));
    line[strcspn(line, "#")] = '\0';
    g_string_append(reader->continued, g_strchomp(line));
    if (g_str_has_suffix(line, "\\")) {
        g_string_truncate(reader->continued, reader->continued->len - 1);
        return LINE_READ;
    }

    enum line_verdict verdict = read_settings(reader, reader->continued->str);

    g_string_truncate(reader->continued, 0);
    return verdict;
}

/* Its id in the reader is its GUID, since a switch and a host may have one name. */
static char *id_of(uint64_t guid)
{
    return g_strdup_printf("%" G_GINT64_MODIFIER "x", guid);
}

static struct topology_node *add_node(struct topology_reader *reader, bool is_switch,
                                      const char *description)
{
    const struct topology *topology = reader->topology;
    uint64_t guid = is_switch ? SWITCH_GUIDS + topology->switches->len + 1
                              : ADAPTER_GUIDS + ((topology->adapters->len + UINT64_C(1)) << 8);
    g_autofree char *id = id_of(guid);
    struct topology_node *node = reader_add_node(reader, id, is_switch, guid, description);

    if (node)
        node->guid_generated = true;
    return node;
}

/* Joins the next free port of each. */
static bool add_cable(struct topology_reader *reader, struct topology_node *a,
                      struct topology_node *b)
{
    struct topology_node *ends[] = {a, b};
    unsigned numbers[] = {a->ports->len + 1, b->ports->len + 1};

    if (a == b)
        return REFUSE(reader, "the switch %.80s hangs on itself", a->description);
    if (reader->claims->len / 2 == MOST_CABLES)
        return REFUSE(reader, "there are more than the limit of %d cables", MOST_CABLES);
    for (size_t i = 0; i < 2; i++) {
        g_autofree char *far_id = id_of(ends[!i]->guid);
        struct claim *claim = reader_add_claim(reader, ends[i], numbers[i], far_id, numbers[!i]);

        if (!claim)
            return false;
        reader_set_link(reader, claim, 4, "HDR");
    }
    return true;
}

struct names {
    GHashTable *switches;
    GHashTable *adapter_counts; /* by host: it has an adapter on each switch that lists it */
};

static struct topology_node *find_child(struct topology_reader *reader, const struct names *names,
                                        const char *name, bool is_switch)
{
    if (is_switch) {
        struct topology_node *node = g_hash_table_lookup(names->switches, name);

        if (!node)
            reader_fail(reader, "the switch %s has no line; " CUT_OFF ", or one is missing", name);
        return node;
    }

    guint before = GPOINTER_TO_UINT(g_hash_table_lookup(names->adapter_counts, name));
    g_autofree char *description = g_strdup_printf("%s mlx5_%u", name, before);

    g_hash_table_insert(names->adapter_counts, g_strdup(name), GUINT_TO_POINTER(before + 1));
    return add_node(reader, false, description);
}

static bool add_children(struct topology_reader *reader, const struct names *names,
                         struct topology_node *parent, const char *text, bool are_switches)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    struct ibway_hostlist list = {0};
    bool ok = !text || ibway_hostlist_parse(&list, text, reader->line, reader->problems);
    struct topology_node *card = parent;
    size_t per_card =
        list.count > MOST_DIRECT_CABLES * MOST_DIRECT_CABLES ? UINT8_MAX - 1 : MOST_DIRECT_CABLES;

    for (size_t i = 0; ok && i < list.count; i++) {
        if (list.count > MOST_DIRECT_CABLES && i % per_card == 0) {
            g_autofree char *name =
                g_strdup_printf("%s/%u", parent->description, parent->ports->len + 1);

            ok = (card = add_node(reader, true, name)) && add_cable(reader, parent, card);
        }
        if (ok && g_hash_table_add(seen, list.names[i])) {
            struct topology_node *child = find_child(reader, names, list.names[i], are_switches);

            ok = child && add_cable(reader, card, child);
        }
    }
    ibway_hostlist_clear(&list);
    return ok;
}

bool topology_build_slurm(struct topology_reader *reader)
{
    g_autoptr(GHashTable) switches = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const struct names names = {switches, counts};
    const struct entry *entries = (const void *)reader->entries->data;
    guint count = reader->entries->len;
    bool ok = true;

    if (reader->continued->len || !count)
        return REFUSE(reader, CUT_OFF " after a backslash");
    /* Any other cut leaves a switch without its line, or a part without its cables. */
    if (!reader->ends_line && entries[count - 1].nodes)
        ibway_problems_add(reader->problems, reader->line, IBWAY_PROBLEM_WARNING,
                           "the last line has no line end, so hosts may have been cut off");
    for (guint i = 0; ok && i < count; i++) {
        const struct topology_node *first = g_hash_table_lookup(switches, entries[i].name);

        reader->line = entries[i].line;
        if (first)
            return REFUSE(reader, "this switch was already described on line %u", first->line);
        ok = add_node(reader, true, entries[i].name);
        g_hash_table_insert(switches, (void *)entries[i].name, reader->node);
    }
    for (guint i = 0; ok && i < count; i++) {
        struct topology_node *parent = reader->topology->switches->pdata[i];

        reader->line = entries[i].line;
        ok = add_children(reader, &names, parent, entries[i].nodes, false) &&
             add_children(reader, &names, parent, entries[i].switches, true);
    }
    return ok;
}
