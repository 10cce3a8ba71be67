/* Each host's folder, with an options file and an address file that suit ibwayd and ibacm. */

#include "sim/live/files.h"

#include "sim/live/system.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each host's files take four blocks, which would be 720 MB for a whole subnet. */
#define MOST_HOSTS_WRITTEN_AT_START 4096

/* The line of an options file that a `set` stands for. */
struct option_line {
    struct host_set hosts;
    char *text;
};

struct host_files {
    GArray *options; /* of struct option_line, in order */
    bool written[];  /* by host index */
};

char *host_path(const struct live *live, const struct fabric_host *host, const char *name)
{
    return g_build_filename(live->dir, host->name, name, NULL);
}

/* GLib's own would make and rename a temporary for each of a large fabric's 100,000 files. */
static bool write_text(const char *path, const GString *text, GError **error)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);

    errno = fd < 0 ? errno : ENOSPC;

    bool written = fd >= 0 && write(fd, text->str, text->len) == (ssize_t)text->len;

    if (!written)
        system_fail(error, "cannot write %s", path);
    if (fd >= 0)
        close(fd);
    return written;
}

/* A file that a running daemon may be reading is replaced whole. */
static bool replace_text(const char *path, const GString *text, GError **error)
{
    return g_file_set_contents_full(path, text->str, (gssize)text->len,
                                    G_FILE_SET_CONTENTS_CONSISTENT, 0666, error);
}

/* Edits start from what is there, since the user may have added to it. */
static GString *read_lines(const char *path, GError **error)
{
    g_autofree char *contents = NULL;
    gsize size;

    if (!g_file_get_contents(path, &contents, &size, error))
        return NULL;

    GString *text = g_string_new_len(contents, (gssize)size);

    if (size > 0 && contents[size - 1] != '\n')
        g_string_append_c(text, '\n');
    return text;
}

/* Preload files are relative to the scenario, as under `run`; the daemons start elsewhere. */
static const char *keep_option(struct live *live, const struct statement *set)
{
    g_autofree char *name = g_ascii_strdown(set->set.option, -1);
    g_autofree char *value = g_str_has_suffix(name, "_data_file")
                                 ? g_canonicalize_filename(set->set.value, live->scenario_dir)
                                 : g_strdup(set->set.value);
    const char *quote = strpbrk(value, " \t#") ? "\"" : "";
    struct option_line line = {.text = g_strdup_printf("%s %s%s%s\n", name, quote, value, quote)};

    host_set_copy(&line.hosts, &set->hosts);
    g_array_append_val(live->files->options, line);
    return line.text;
}

static void clear_option(void *data)
{
    struct option_line *line = data;

    host_set_clear(&line->hosts);
    g_free(line->text);
}

/* ibacm finds the partition only by the very value in the port's table, membership bit and all. */
static void add_address(GString *text, const struct fabric_address *address)
{
    const struct fabric_port *port = address->port;
    uint16_t pkey = fabric_port_pkey(port, address->pkey);
    char name[IBWAY_ADDR_TEXT_SIZE];

    g_string_append_printf(text, "%s %s %u 0x%04x\n", ibway_addr_format(&address->addr, name),
                           port->device, port->number, pkey ? pkey : address->pkey);
}

static bool write_host(struct live *live, const struct fabric_host *host, GError **error)
{
    const GArray *lines = live->files->options;
    g_autofree char *folder = host_path(live, host, NULL), *run = host_path(live, host, "run");
    g_autofree char *options_path = host_path(live, host, OPTIONS_FILE);
    g_autofree char *addresses_path = host_path(live, host, ADDRESS_FILE);
    g_autoptr(GString) options = g_string_new("log_file stderr\nsupport_ips_in_addr_cfg 1\n");
    g_autoptr(GString) addresses = g_string_new("# address device port pkey\n");

    if (host->name[0] == '.' || strchr(host->name, '/')) {
        g_set_error(error, LIVE_ERROR, 0, "the host name '%s' cannot name a folder", host->name);
        return false;
    }
    if ((mkdir(folder, 0777) < 0 && errno != EEXIST) || (mkdir(run, 0777) < 0 && errno != EEXIST))
        return system_fail(error, "cannot make the folder %s", run);

    for (guint i = 0; i < lines->len; i++) {
        const struct option_line *line = &g_array_index(lines, struct option_line, i);

        if (host_set_has(&line->hosts, host->index))
            g_string_append(options, line->text);
    }
    for (uint32_t i = 0; i < host->address_count; i++)
        add_address(addresses, &host->addresses[i]);
    for (uint32_t i = 0; fabric_claim(live->fabric, i); i++)
        if (fabric_claim(live->fabric, i)->port->host == host)
            add_address(addresses, fabric_claim(live->fabric, i));
    return write_text(options_path, options, error) && write_text(addresses_path, addresses, error);
}

bool files_provide(struct live *live, const struct fabric_host *host, GError **error)
{
    bool *written = &live->files->written[host->index];

    *written = *written || write_host(live, host, error);
    return *written;
}

void files_end(struct live *live)
{
    if (live->files)
        g_array_unref(live->files->options);
    g_free(live->files);
}

bool files_write(struct live *live, GError **error)
{
    const struct scenario *scenario = live->scenario;
    uint32_t count = fabric_host_count(live->fabric);
    g_autofree char *path = g_build_filename(live->dir, HOSTS_FILE, NULL);
    g_autoptr(GString) names = g_string_new("127.0.0.1 localhost\n::1 ip6-localhost\n");

    live->files = g_malloc0(sizeof *live->files + count * sizeof *live->files->written);
    live->files->options = g_array_new(false, false, sizeof(struct option_line));
    g_array_set_clear_func(live->files->options, clear_option);
    for (size_t i = 0; i < scenario->header_count; i++)
        if (scenario->header[i].type == STATEMENT_SET)
            keep_option(live, &scenario->header[i]);
    for (uint32_t i = 0; i < count; i++) {
        const struct fabric_host *host = fabric_host(live->fabric, i);
        struct ibway_addr ip = fabric_birth_address(host, IBWAY_ADDR_IPV4);
        char text[IBWAY_ADDR_TEXT_SIZE];

        if (count <= MOST_HOSTS_WRITTEN_AT_START && !files_provide(live, host, error))
            return false;
        /* Real topologies have hosts of this name, which must still mean the loopback address. */
        if (g_ascii_strcasecmp(host->name, "localhost") != 0)
            g_string_append_printf(names, "%s %s\n", ibway_addr_format(&ip, text), host->name);
    }
    return write_text(path, names, error);
}

static bool add_option(const struct live *live, const struct fabric_host *host, const char *line,
                       GError **error)
{
    g_autofree char *path = host_path(live, host, OPTIONS_FILE);
    g_autoptr(GString) text = read_lines(path, error);

    return text && replace_text(path, g_string_append(text, line), error);
}

bool files_set_option(struct live *live, const struct statement *set, GError **error)
{
    const char *line = keep_option(live, set);

    for (uint32_t i = 0; i < set->hosts.count; i++) {
        const struct fabric_host *host = fabric_host(live->fabric, host_set_at(&set->hosts, i));

        if (live->files->written[host->index] && !add_option(live, host, line, error))
            return false;
    }
    return true;
}

static bool lists_address(const char *line, size_t length, const struct fabric_address *address)
{
    g_autofree char *copy = g_strchomp(g_strndup(line, length));
    char *words[4];
    struct ibway_addr addr;
    uint64_t pkey;

    if (ibway_split_words(copy, words, G_N_ELEMENTS(words)) < G_N_ELEMENTS(words) ||
        !ibway_addr_parse(&addr, words[0]) || !ibway_addr_equal(&addr, &address->addr))
        return false;
    /* A name stands once for each partition, and an IP address only once. */
    return ibway_addr_is_ip(&addr) || (ibway_parse_hex(words[3], UINT16_MAX, &pkey) &&
                                       ibway_same_partition((uint16_t)pkey, address->pkey));
}

bool files_change_address(struct live *live, const struct fabric_address *address, bool added,
                          GError **error)
{
    if (!live->files->written[address->port->host->index])
        return true;

    g_autofree char *path = host_path(live, address->port->host, ADDRESS_FILE);
    g_autoptr(GString) text = read_lines(path, error);

    if (!text)
        return false;
    for (size_t at = 0; at < text->len;) {
        size_t length = strcspn(text->str + at, "\n") + 1;

        if (lists_address(text->str + at, length, address))
            g_string_erase(text, (gssize)at, (gssize)length);
        else
            at += length;
    }
    if (added)
        add_address(text, address);
    return replace_text(path, text, error);
}
