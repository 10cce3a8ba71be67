/*
 * Reads ibacm_opts.cfg. ibacm refuses nothing in this file, so sites have lines that are not quite
 * right. Each is reported, but is an outright error only if ibacm could not have served with it.
 */
#include "engine/config/options_table.h"

#include <glib.h>
#include <string.h>

enum {
    NUMBER = 1 << 0, /* ibacm reads the digits that the value starts with */
    VITAL = 1 << 1,  /* ibacm cannot serve unless they come to more than 0 */
    DEPTH = 1 << 2,  /* ibacm's sample file sets it to 1 */
};

/* The options that ibacm has. */
static const struct inherited {
    const char *name;
    unsigned traits;
} inherited[] = {
    {"addr_prot"},
    {"route_prot"},
    {"loopback_prot"},
    {"addr_timeout", NUMBER},
    {"route_timeout", NUMBER},
    {"timeout", NUMBER},
    {"retries", NUMBER},
    {"resolve_depth", NUMBER | VITAL | DEPTH},
    {"sa_depth", NUMBER | VITAL | DEPTH},
    {"send_depth", NUMBER | VITAL | DEPTH},
    {"recv_depth", NUMBER | VITAL},
    {"min_mtu", NUMBER},
    {"min_rate", NUMBER},
    {"route_preload"},
    {"route_data_file"},
    {"addr_preload"},
    {"addr_data_file"},
    {"server_mode"},
    {"server_port"},
    {"acme_plus_kernel_only"},
    {"support_ips_in_addr_cfg"},
    {"log_file"},
    {"log_level", NUMBER},
    {"lock_file"},
    {"umad_debug_level", NUMBER},
    {"provider"},
    {"provider_lib_path"},
};

struct reader {
    struct ibway_options *options;
    struct ibway_problems *problems;
    unsigned line;
    unsigned depth_of_one[G_N_ELEMENTS(inherited)]; /* the line, if it is the option's last */
};

static const struct inherited *find_inherited(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(inherited); i++)
        if (g_ascii_strcasecmp(inherited[i].name, name) == 0)
            return &inherited[i];
    return NULL;
}

static bool set_quietly(struct reader *reader, const char *name, const char *value)
{
    struct ibway_problems unheard = {0};
    bool valid = ibway_options_set(reader->options, name, value, 0, &unheard);

    ibway_problems_clear(&unheard);
    return valid;
}

/* Takes the number that ibacm would, within our range. "2s" is not mended into 2 ms. */
static bool mend_number(struct reader *reader, const struct inherited *option, const char *value)
{
    char *rest, mended[24];
    int64_t number = g_ascii_strtoll(value, &rest, 10);
    bool other_unit = g_str_equal(option->name, "timeout") && g_ascii_isalpha(*rest) &&
                      g_ascii_strncasecmp(rest, "ms", 2) != 0;

    if (rest == value || other_unit || (option->traits & VITAL && number <= 0))
        return false;
    g_snprintf(mended, sizeof mended, "%" G_GINT64_FORMAT, option_clamp(option->name, number));
    if (!set_quietly(reader, option->name, mended))
        return false;
    ibway_problems_add(reader->problems, reader->line, IBWAY_PROBLEM_WARNING,
                       "%s cannot be '%s', so %s is used", option->name, value, mended);
    return true;
}

/* Returns whether the value was taken. */
static bool set_option(struct reader *reader, const char *name, const char *value)
{
    const struct inherited *option = find_inherited(name);

    if (option && value && set_quietly(reader, name, value)) {
        if (option->traits & DEPTH)
            reader->depth_of_one[option - inherited] = g_str_equal(value, "1") ? reader->line : 0;
        return true;
    }
    if (option && value && option->traits & NUMBER && mend_number(reader, option, value))
        return true;
    if (ibway_options_set(reader->options, name, value, reader->line, reader->problems))
        return true;
    reader->problems->skippable += option && (!value || !(option->traits & VITAL));
    return false;
}

static void read_line(struct reader *reader, char *line)
{
    char *words[4] = {NULL};
    size_t count = ibway_split_words(line, words, G_N_ELEMENTS(words));

    if (count == 0)
        return;

    /* Only `provider` has two words of value. */
    bool two = count > 2 && g_ascii_strcasecmp(words[0], "provider") == 0;
    g_autofree char *value =
        two ? g_strdup_printf("%s %s", words[1], words[2]) : g_strdup(words[1]);
    const char *extra = words[two ? 3 : 2];

    if (set_option(reader, words[0], value) && extra)
        ibway_problems_add(reader->problems, reader->line, IBWAY_PROBLEM_WARNING,
                           "'%s' after the value is ignored, so %s is %s%s; a remark needs a #",
                           extra, words[0], value,
                           g_ascii_strcasecmp(words[0], "timeout") ? "" : " milliseconds");
}

static void advise_on_depths(const struct reader *reader)
{
    for (size_t i = 0; i < G_N_ELEMENTS(inherited); i++) {
        if (!reader->depth_of_one[i])
            continue;
        ibway_problems_add(reader->problems, reader->depth_of_one[i], IBWAY_PROBLEM_WARNING,
                           "%s 1, as in ibacm's sample, allows one at a time and slows a launch; "
                           "remove the line to have the default",
                           inherited[i].name);
        reader->problems->advice++;
    }
}

void ibway_options_read(struct ibway_options *options, const char *text, size_t size,
                        struct ibway_problems *problems)
{
    struct reader reader = {options, problems};
    struct ibway_lines lines;

    ibway_lines_open(&lines, text, size);
    lines.passes_nuls = true;
    for (char *line; (line = ibway_lines_next(&lines, problems));) {
        reader.line = lines.number;
        read_line(&reader, line);
    }
    ibway_lines_close(&lines);
    advise_on_depths(&reader);
}
