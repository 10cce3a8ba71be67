/* The log's destinations, rate limits and escaping. */
#include "hw/loop/log.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#define MAX_MESSAGE 1000 /* so that a line, escaped, is one atomic write to a pipe */
#define TO_SYSLOG (-1)

struct limit {
    int64_t full_at_us; /* when the whole burst is available again */
    unsigned left_out;
};

static const struct {
    const char *label;
    int priority;
    int level;
} severities[] = {
    [LOG_SEVERITY_ERROR] = {"error: ", LOG_ERR, 0},
    [LOG_SEVERITY_WARNING] = {"warning: ", LOG_WARNING, 0},
    [LOG_SEVERITY_NOTICE] = {"", LOG_NOTICE, 0},
    [LOG_SEVERITY_INFO] = {"", LOG_INFO, 1},
    [LOG_SEVERITY_DEBUG] = {"", LOG_DEBUG, 2},
};

static struct {
    int fd;
    bool owned;
    int level;
    GHashTable *limits; /* by the address of the format */
} state = {.fd = STDERR_FILENO};

void log_close(void)
{
    if (state.owned)
        close(state.fd);
    if (state.fd == TO_SYSLOG)
        closelog();
    state.fd = STDERR_FILENO;
    state.owned = false;
    g_clear_pointer(&state.limits, g_hash_table_unref);
}

bool log_open(const char *destination, GError **error)
{
    bool owned = false;
    int fd;

    if (!g_ascii_strcasecmp(destination, "stdout")) {
        fd = STDOUT_FILENO;
    } else if (!g_ascii_strcasecmp(destination, "stderr")) {
        fd = STDERR_FILENO;
    } else if (!g_ascii_strcasecmp(destination, "syslog")) {
        fd = TO_SYSLOG;
    } else {
        fd = open(destination, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0644);
        owned = true;
    }
    if (owned && fd < 0) {
        g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(errno),
                    "cannot open the log file %s: %s", destination, g_strerror(errno));
        return false;
    }
    log_close();
    state.fd = fd;
    state.owned = owned;
    if (fd == TO_SYSLOG)
        openlog(NULL, LOG_PID, LOG_DAEMON);
    return true;
}

void log_set_level(int level)
{
    state.level = level;
}

bool log_wants(enum log_severity severity)
{
    return severities[severity].level <= state.level;
}

static void append_escaped(GString *line, const char *text)
{
    for (; *text; text++) {
        if (*text == '\\')
            g_string_append(line, "\\\\");
        else if (g_ascii_isprint(*text))
            g_string_append_c(line, *text);
        else
            g_string_append_printf(line, "\\x%02x", (unsigned char)*text);
    }
}

char *log_escape(const char *text)
{
    GString *escaped = g_string_new(NULL);

    append_escaped(escaped, text);
    return g_string_free(escaped, FALSE);
}

static struct limit *limit_of(const char *format)
{
    struct limit *limit;

    if (!state.limits)
        state.limits = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    limit = g_hash_table_lookup(state.limits, format);
    if (!limit) {
        limit = g_new0(struct limit, 1);
        g_hash_table_insert(state.limits, (void *)format, limit);
    }
    return limit;
}

static bool take_token(struct limit *limit)
{
    int64_t now_us = g_get_monotonic_time();
    int64_t full_at_us = MAX(limit->full_at_us, now_us) + G_USEC_PER_SEC;

    if (full_at_us - now_us > (int64_t)LOG_BURST * G_USEC_PER_SEC)
        return false;
    limit->full_at_us = full_at_us;
    return true;
}

/* systemd names the stream by its device and inode, since children inherit the variable. */
static bool is_journal(int fd)
{
    const char *stream = g_getenv("JOURNAL_STREAM");
    struct stat status;
    char identity[48];

    if (!stream || fstat(fd, &status) < 0)
        return false;
    snprintf(identity, sizeof(identity), "%ju:%ju", (uintmax_t)status.st_dev,
             (uintmax_t)status.st_ino);
    return g_str_equal(stream, identity);
}

static void prepend_time(GString *line)
{
    int64_t now_us = g_get_real_time();
    time_t seconds = now_us / G_USEC_PER_SEC;
    struct tm local;
    char stamp[48];
    size_t length = strftime(stamp, sizeof(stamp), "%FT%T", localtime_r(&seconds, &local));

    snprintf(stamp + length, sizeof(stamp) - length, ".%03d ", (int)(now_us / 1000 % 1000));
    g_string_prepend(line, stamp);
}

static bool write_line(GString *line, int priority)
{
    struct pollfd room = {.fd = state.fd, .events = POLLOUT};

    if (state.fd == TO_SYSLOG) {
        syslog(priority, "%s", line->str);
        return true;
    }
    /* A reader that has stalled loses lines; it must not stall the clients. */
    if (poll(&room, 1, 0) != 1 || room.revents != POLLOUT)
        return false;
    if (is_journal(state.fd))
        g_string_prepend(line, (char[]){'<', (char)('0' + priority), '>', '\0'});
    else
        prepend_time(line);
    g_string_append_c(line, '\n');
    return write(state.fd, line->str, line->len) > 0;
}

void log_line(enum log_severity severity, const char *format, ...)
{
    g_autoptr(GString) line = NULL;
    int saved_errno = errno;
    char message[MAX_MESSAGE];
    struct limit *limit;
    va_list arguments;

    if (!log_wants(severity))
        return;
    limit = limit_of(format);
    if (severity != LOG_SEVERITY_DEBUG && !take_token(limit)) {
        limit->left_out++;
        return;
    }
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    line = g_string_new(severities[severity].label);
    append_escaped(line, message);
    if (limit->left_out)
        g_string_append_printf(line, " (%u more like this were left out)", limit->left_out);
    limit->left_out = write_line(line, severities[severity].priority) ? 0 : limit->left_out + 1;
    errno = saved_errno;
}
