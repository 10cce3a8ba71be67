/* Reads the files that list addresses: this host's own, and other hosts' with their GIDs. */
#include "engine/config/files.h"

#include <glib.h>
#include <string.h>

#define MAX_PORT_NUMBER 254

/* A line of either file, and how bad a fault in it is. */
struct line {
    char *words[5];
    size_t count;
    unsigned number;
    enum ibway_severity severity;
    struct ibway_problems *problems;
};

#define REFUSE(line, ...) \
    (ibway_problems_add((line)->problems, (line)->number, (line)->severity, __VA_ARGS__), false)

static bool next_line(struct ibway_lines *lines, struct line *line)
{
    for (char *text; (text = ibway_lines_next(lines, line->problems));) {
        line->count = ibway_split_words(text, line->words, G_N_ELEMENTS(line->words));
        line->number = lines->number;
        if (line->count > 0)
            return true;
    }
    return false;
}

/* Such a word would otherwise pass for a host name that nobody will ever ask for. */
static bool is_mistyped_ip(const char *word)
{
    size_t numeric = strspn(word, "0123456789./");

    return (word[numeric] == '\0' && strchr(word, '.')) ||
           (word[strspn(word, "0123456789abcdefABCDEF:./")] == '\0' && strchr(word, ':'));
}

static bool read_address(const struct line *line, struct ibway_addr *addr)
{
    const char *word = line->words[0];

    if (!ibway_addr_parse(addr, word))
        return REFUSE(line, "a name must have 1 to %d characters, but '%.80s' has %zu",
                      IBWAY_ADDR_SIZE, word, strlen(word));
    if (addr->type == IBWAY_ADDR_NAME && is_mistyped_ip(word))
        return REFUSE(line, "'%s' is not a valid IP address", word);
    return true;
}

static bool read_pkey(const struct line *line, const char *word, uint16_t *pkey)
{
    struct ibway_nearest nearest = {.word = word};
    uint64_t value = 0;

    if (g_ascii_strcasecmp(word, "default") != 0 &&
        (!ibway_parse_hex(word, UINT16_MAX, &value) || !(value & IBWAY_PKEY_DEFAULT))) {
        ibway_nearest_offer(&nearest, "default");
        return REFUSE(line, "the pkey must be 'default' or from 0x0001 to 0xffff, not '%.80s'%s",
                      word, ibway_nearest_hint(&nearest));
    }
    *pkey = (uint16_t)value;
    return true;
}

static bool read_local(const struct line *line, struct ibway_local_address *local)
{
    uint64_t port;

    if (line->count < 4)
        return REFUSE(line, "expected 'ADDRESS DEVICE PORT PKEY', as in 'node1 mlx5_0 1 default'");
    if (!read_address(line, &local->addr))
        return false;
    if (g_strlcpy(local->device, line->words[1], sizeof local->device) >= sizeof local->device)
        return REFUSE(line, "the device name is longer than %zu characters",
                      sizeof local->device - 1);
    if (!ibway_parse_number(line->words[2], MAX_PORT_NUMBER, &port) || port == 0)
        return REFUSE(line, "the port must be a number from 1 to %d, not '%.80s'", MAX_PORT_NUMBER,
                      line->words[2]);
    local->port_number = (uint8_t)port;
    local->line = line->number;
    return read_pkey(line, line->words[3], &local->pkey);
}

static size_t hand_over(GArray *array, void **items)
{
    size_t count = array->len;

    *items = g_array_free(array, FALSE);
    return count;
}

size_t ibway_addresses_read(const char *text, size_t size, bool allow_ips,
                            struct ibway_local_address **addresses, struct ibway_problems *problems)
{
    GArray *found = g_array_new(FALSE, FALSE, sizeof **addresses);
    struct line line = {.severity = IBWAY_PROBLEM_ERROR, .problems = problems};
    struct ibway_lines lines;

    ibway_lines_open(&lines, text, size);
    lines.passes_nuls = true;
    while (next_line(&lines, &line)) {
        struct ibway_local_address local = {0};

        if (!read_local(&line, &local)) {
            problems->skippable++;
            continue;
        }
        if (ibway_addr_is_ip(&local.addr) && !allow_ips) {
            ibway_problems_add(problems, line.number, IBWAY_PROBLEM_WARNING,
                               "%s is ignored: IP addresses here need 'support_ips_in_addr_cfg 1'",
                               line.words[0]);
        } else if (found->len == IBWAY_MAX_LOCAL_ADDRESSES) {
            ibway_problems_add(problems, line.number, IBWAY_PROBLEM_ERROR,
                               "there are more than %d addresses", IBWAY_MAX_LOCAL_ADDRESSES);
            break;
        } else {
            g_array_append_val(found, local);
        }
    }
    ibway_lines_close(&lines);
    return hand_over(found, (void **)addresses);
}

static bool name_port(struct ibway_local_address *local, const char *name,
                      const struct ibway_port_info *port)
{
    *local = (struct ibway_local_address){.port_number = port->number};
    g_strlcpy(local->device, port->device, sizeof local->device);
    return ibway_addr_parse(&local->addr, name);
}

size_t ibway_addresses_default(const char *host_name, const struct ibway_port_info *const *ports,
                               size_t port_count, struct ibway_local_address *addresses)
{
    g_autofree char *name = g_strndup(host_name, strcspn(host_name, "."));
    bool named = false;
    size_t count = 0;

    for (size_t i = 0; i < port_count; i++) {
        g_autofree char *numbered = g_strdup_printf("%s-%zu", name, i + 1);

        if (ports[i]->active && !named) {
            named = true;
            count += name_port(&addresses[count], name, ports[i]);
        }
        count += name_port(&addresses[count], numbered, ports[i]);
    }
    return count;
}

static bool read_host(const struct line *line, struct ibway_host *host)
{
    struct ibway_addr gid;

    if (line->count < 2)
        return REFUSE(line, "expected 'ADDRESS GID', as in 'node1 fe80::2:c903:0:1'");
    if (!read_address(line, &host->addr))
        return false;
    if (!ibway_addr_parse(&gid, line->words[1]) || gid.type != IBWAY_ADDR_IPV6)
        return REFUSE(line, "'%.80s' is not a GID, which is written like an IPv6 address",
                      line->words[1]);
    memcpy(host->gid.raw, gid.bytes, sizeof host->gid.raw);
    if (ibway_gid_guid(&host->gid) == 0 || host->gid.raw[0] == 0xff)
        return REFUSE(line, "%s is not the GID of a port", line->words[1]);
    return true;
}

/*
 * Scalable SA's files head each partition's hosts with "[pkey = 0x8001]", spaced in any way. After
 * a bad heading nobody knows the partition, so the section's hosts are left out.
 */
static bool read_heading(const struct line *line, uint16_t *pkey)
{
    g_autoptr(GString) text = g_string_new(NULL);
    const char *start = "[pkey=";

    for (size_t i = 0; i < MIN(line->count, G_N_ELEMENTS(line->words)); i++)
        g_string_append(text, line->words[i]);
    if (g_ascii_strncasecmp(text->str, start, strlen(start)) != 0 ||
        !g_str_has_suffix(text->str, "]"))
        return REFUSE(line, "expected a heading such as '[pkey = 0x8001]'; its section is ignored");
    g_string_truncate(text, text->len - 1);
    return read_pkey(line, text->str + strlen(start), pkey);
}

size_t ibway_hosts_read(const char *text, size_t size, struct ibway_host **hosts,
                        struct ibway_problems *problems)
{
    GArray *found = g_array_new(FALSE, FALSE, sizeof **hosts);
    struct line line = {.severity = IBWAY_PROBLEM_WARNING, .problems = problems};
    struct ibway_lines lines;
    bool in_bad_section = false;
    uint16_t pkey = 0;

    ibway_lines_open(&lines, text, size);
    while (next_line(&lines, &line)) {
        struct ibway_host host = {.pkey = pkey};
        bool is_heading = line.words[0][0] == '[';

        if (is_heading)
            in_bad_section = !read_heading(&line, &pkey);
        if (is_heading || in_bad_section || !read_host(&line, &host))
            continue;
        if (found->len == IBWAY_MAX_HOSTS) {
            ibway_problems_add(problems, line.number, IBWAY_PROBLEM_WARNING,
                               "hosts past the first %zu are ignored", IBWAY_MAX_HOSTS);
            break;
        }
        g_array_append_val(found, host);
    }
    ibway_lines_close(&lines);
    return hand_over(found, (void **)hosts);
}

struct ibway_event ibway_host_event(const struct ibway_host *host, uint32_t port)
{
    return (struct ibway_event){
        .type = IBWAY_EVENT_PRELOAD_ADDRESS,
        .port = port,
        .neighbour = {.addr = host->addr, .pkey = host->pkey, .gid = host->gid}};
}
