/*
 * The process's log, which is standard error until log_open. For the main thread only.
 *
 * Every line is escaped, so names from clients and from the fabric can be passed as they are. Each
 * format string has a rate limit of its own, and its next line says how many were left out.
 */
#ifndef IBWAY_HW_LOG_H
#define IBWAY_HW_LOG_H

#include <glib.h>
#include <ibway/types.h>

IBWAY_BEGIN_DECLS

#define LOG_BURST 20 /* lines of one format at once, and then one a second; debug is unlimited */

enum log_severity {
    LOG_SEVERITY_ERROR, /* the first three are written at every `log_level` */
    LOG_SEVERITY_WARNING,
    LOG_SEVERITY_NOTICE,
    LOG_SEVERITY_INFO,  /* from level 1 */
    LOG_SEVERITY_DEBUG, /* from level 2 */
};

/*
 * "stdout", "stderr", "syslog", or a file to append to. Call it again to reopen a rotated file.
 * On failure the log stays where it was. Lines to the journal carry a priority, and others the
 * time.
 */
bool log_open(const char *destination, GError **error);
void log_close(void);
void log_set_level(int level);
bool log_wants(enum log_severity severity);

void log_line(enum log_severity severity, const char *format, ...) IBWAY_PRINTF(2, 3);

#define log_error(...) log_line(LOG_SEVERITY_ERROR, __VA_ARGS__)
#define log_warning(...) log_line(LOG_SEVERITY_WARNING, __VA_ARGS__)
#define log_notice(...) log_line(LOG_SEVERITY_NOTICE, __VA_ARGS__)
#define log_info(...) log_line(LOG_SEVERITY_INFO, __VA_ARGS__)
#define log_debug(...) log_line(LOG_SEVERITY_DEBUG, __VA_ARGS__)

/* A copy, to g_free, in printable ASCII: a backslash is doubled, and other bytes become \xNN. */
char *log_escape(const char *text);

IBWAY_END_DECLS

#endif
