/* Reads the options file and the address file. */
#include "hw/daemon/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_FILE_SIZE ((size_t)16 * 1024 * 1024)

void arguments_clear(struct arguments *arguments)
{
    g_free(arguments->options_file);
    g_free(arguments->address_file);
    g_free(arguments->run_dir);
    g_free(arguments->start_dir);
}

void settings_report_unreadable(GPtrArray *report, const char *path, const char *why)
{
    g_ptr_array_add(report, g_strdup_printf("%s:1: cannot be read: %s", path, why));
}

int settings_open_file(const char *path, GPtrArray *report)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    const char *why = NULL;

    if (fd < 0 || fstat(fd, &status) < 0)
        why = g_strerror(errno);
    else if (S_ISFIFO(status.st_mode))
        why = "it is a pipe, not a file";
    if (!why)
        return fd;
    settings_report_unreadable(report, path, why);
    if (fd >= 0)
        close(fd);
    return -1;
}

char *settings_read_file(const char *path, size_t max_size, size_t *size, GPtrArray *report)
{
    g_autoptr(GString) text = g_string_new(NULL);
    int fd = settings_open_file(path, report);
    char piece[16384];
    ssize_t got = 0;

    if (fd < 0)
        return NULL;
    while (text->len <= max_size && (got = read(fd, piece, sizeof piece)) > 0)
        g_string_append_len(text, piece, got);
    if (got < 0)
        settings_report_unreadable(report, path, g_strerror(errno));
    close(fd);
    if (got < 0)
        return NULL;
    if (text->len > max_size) {
        g_ptr_array_add(report, g_strdup_printf("%s:1: it is larger than the limit of %zu MiB",
                                                path, max_size >> 20));
        return NULL;
    }
    *size = text->len;
    return g_string_free(g_steal_pointer(&text), FALSE);
}

void settings_report(GPtrArray *report, const char *path, struct ibway_problems *problems)
{
    size_t more = problems->errors + problems->warnings - problems->count;

    for (size_t i = 0; i < problems->count; i++) {
        const struct ibway_problem *problem = &problems->items[i];
        const char *label = problem->severity == IBWAY_PROBLEM_WARNING ? "warning: " : "";

        g_ptr_array_add(
            report, g_strdup_printf("%s:%u: %s%s", path, problem->line, label, problem->message));
    }
    if (more)
        g_ptr_array_add(report, g_strdup_printf("%s: and %zu more problems", path, more));
    ibway_problems_clear(problems);
}

/* The name to show for a file, and the path by which to open it. */
struct file {
    const char *name;
    char *path;
};

/* False if the file was not asked for and does not exist, which is no fault. */
static bool locate(struct file *file, const char *given, const char *usual, const char *start_dir)
{
    g_autofree char *here = g_get_current_dir();

    if (!given && access(usual, F_OK) < 0 && errno == ENOENT)
        return false;
    file->name = given ? given : usual;
    file->path = g_str_equal(here, start_dir) || g_path_is_absolute(file->name)
                     ? g_strdup(file->name)
                     : g_build_filename(start_dir, file->name, NULL);
    return true;
}

static bool anchor(char path[IBWAY_OPTION_PATH_SIZE], const char *start_dir, GPtrArray *report)
{
    if (!*path || g_path_is_absolute(path))
        return true;

    g_autofree char *whole = g_build_filename(start_dir, path, NULL);

    if (g_strlcpy(path, whole, IBWAY_OPTION_PATH_SIZE) < IBWAY_OPTION_PATH_SIZE)
        return true;
    g_ptr_array_add(report, g_strdup_printf("%s: the path is too long", whole));
    return false;
}

static bool anchor_paths(struct ibway_options *options, const char *start_dir, GPtrArray *report)
{
    g_autofree char *log = g_ascii_strdown(options->log_file, -1);
    bool is_stream = g_strv_contains((const char *[]){"stdout", "stderr", "syslog", NULL}, log);

    return (is_stream || anchor(options->log_file, start_dir, report)) &&
           anchor(options->lock_file, start_dir, report) &&
           anchor(options->provider_lib_path, start_dir, report) &&
           anchor(options->route_data_file, start_dir, report) &&
           anchor(options->addr_data_file, start_dir, report);
}

static enum settings_verdict verdict_on_errors(const struct ibway_problems *problems)
{
    return problems->errors > problems->skippable ? SETTINGS_BAD
           : problems->errors                     ? SETTINGS_SKIPPED
                                                  : SETTINGS_GOOD;
}

static enum settings_verdict read_options(struct ibway_options *options, const struct file *file,
                                          GPtrArray *report)
{
    struct ibway_problems problems = {0};
    size_t size;
    g_autofree char *text = settings_read_file(file->path, MAX_FILE_SIZE, &size, report);

    if (!text)
        return SETTINGS_BAD;
    ibway_options_read(options, text, size, &problems);

    enum settings_verdict verdict = verdict_on_errors(&problems);

    if (verdict == SETTINGS_GOOD && problems.warnings > problems.advice)
        verdict = SETTINGS_FLAWED;
    settings_report(report, file->name, &problems);
    return verdict;
}

static enum settings_verdict read_addresses(struct settings *settings, const struct file *file,
                                            GPtrArray *report)
{
    struct ibway_problems problems = {0};
    size_t size;
    g_autofree char *text = settings_read_file(file->path, MAX_FILE_SIZE, &size, report);

    if (!text)
        return SETTINGS_BAD;
    settings->has_address_file = true;
    settings->address_count = ibway_addresses_read(
        text, size, settings->options.support_ips_in_addr_cfg, &settings->addresses, &problems);

    enum settings_verdict verdict = verdict_on_errors(&problems);

    settings_report(report, file->name, &problems);
    return verdict;
}

enum settings_verdict settings_read(struct settings *settings, const struct arguments *arguments,
                                    GPtrArray *report)
{
    struct ibway_options *options = &settings->options;
    enum settings_verdict verdict = SETTINGS_GOOD;
    struct file file;

    *settings = (struct settings){0};
    ibway_options_init(options);
    if (locate(&file, arguments->options_file, DEFAULT_OPTIONS_FILE, arguments->start_dir)) {
        verdict = read_options(options, &file, report);
        g_free(file.path);
    }
    if (locate(&file, arguments->address_file, DEFAULT_ADDRESS_FILE, arguments->start_dir)) {
        enum settings_verdict of_addresses = read_addresses(settings, &file, report);

        verdict = MAX(verdict, of_addresses);
        g_free(file.path);
    }
    if (!anchor_paths(options, arguments->start_dir, report))
        verdict = SETTINGS_BAD;

    /* ibacm does the same, so a file that says `open` must not open a port upon switching. */
    if (arguments->systemd && options->server_mode != IBWAY_SERVER_UNIX) {
        g_ptr_array_add(report, g_strdup("warning: server_mode is ignored under --systemd"));
        options->server_mode = IBWAY_SERVER_UNIX;
    }
    if (options->server_mode == IBWAY_SERVER_OPEN)
        g_ptr_array_add(report, g_strdup_printf("warning: server_mode open has no authentication: "
                                                "whoever reaches TCP port %d can ask for paths",
                                                options->server_port));
    return verdict;
}

void settings_clear(struct settings *settings)
{
    g_clear_pointer(&settings->addresses, free);
    settings->address_count = 0;
}
