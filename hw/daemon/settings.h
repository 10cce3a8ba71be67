/* The command line, and the options and addresses that the daemon reads from its files. */
#ifndef IBWAY_DAEMON_SETTINGS_H
#define IBWAY_DAEMON_SETTINGS_H

#include "engine/config/files.h"

#include <glib.h>

#define DEFAULT_OPTIONS_FILE "/etc/rdma/ibacm_opts.cfg"
#define DEFAULT_ADDRESS_FILE "/etc/rdma/ibacm_addr.cfg"

typedef struct arguments {
    char *options_file; /* these three are NULL unless given */
    char *address_file;
    char *run_dir;
    char *start_dir; /* relative paths are taken from here, since the daemon leaves it */
    gboolean foreground;
    gboolean systemd;
    gboolean check;
    gboolean check_start;
} Arguments;

void arguments_clear(struct arguments *arguments);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Arguments, arguments_clear)

struct settings {
    struct ibway_options options;
    bool has_address_file;
    struct ibway_local_address *addresses;
    size_t address_count;
};

enum settings_verdict {
    SETTINGS_GOOD,
    SETTINGS_FLAWED,  /* the daemon can run, but --check fails */
    SETTINGS_SKIPPED, /* it can start without the bad lines, as ibacm does, but will not reload */
    SETTINGS_BAD,
};

/* Adds a line, to g_free, to `report` for each problem. Clear the settings whatever it returns. */
enum settings_verdict settings_read(struct settings *settings, const struct arguments *arguments,
                                    GPtrArray *report);
void settings_clear(struct settings *settings);

/* These four may be called from any thread. Opens a file to read, but never one that could block.
 */
int settings_open_file(const char *path, GPtrArray *report);
void settings_report_unreadable(GPtrArray *report, const char *path, const char *why);
/* The whole of a file, or NULL after adding a line to the report. */
char *settings_read_file(const char *path, size_t max_size, size_t *size, GPtrArray *report);
/* Moves the problems into the report, as "FILE:LINE: cause". */
void settings_report(GPtrArray *report, const char *path, struct ibway_problems *problems);

#endif
