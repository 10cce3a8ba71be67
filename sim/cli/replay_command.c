/* ibway-sim replay: feeds a daemon's recording to the engine, and names the first difference. */
#include "engine/record/replay.h"
#include "sim/commands.h"
#include "sim/terminal.h"

#include <errno.h>
#include <jansson.h>
#include <sys/stat.h>

struct trace {
    FILE *out;
    uint64_t began_ns;
    GString *line;
};

static double seconds_into(uint64_t began_ns, uint64_t now_ns)
{
    return (double)(now_ns - began_ns) / (double)IBWAY_SECOND;
}

static void trace_entry(void *context, const struct ibway_recorded *entry)
{
    struct trace *trace = context;
    bool is_event = entry->kind == IBWAY_RECORDED_EVENT;

    if (entry->kind == IBWAY_RECORDED_IDLE)
        return;
    g_string_truncate(trace->line, 0);
    if (is_event)
        ibway_describe_event(trace->line, &entry->event, false);
    else
        ibway_describe_action(trace->line, &entry->action, false);
    fprintf(trace->out, "%12.6f %s %s\n", seconds_into(trace->began_ns, entry->now_ns),
            is_event ? ">" : "  <", trace->line->str);
}

static void print_json(const struct ibway_replay *replay,
                       const struct ibway_recording_header *header)
{
    g_autofree char *release = g_utf8_make_valid(header->release, -1);
    json_auto_t *result = json_pack(
        "{sbsIsIsbsIss}", "matches", !replay->recorded, "events", (json_int_t)replay->events,
        "actions", (json_int_t)replay->actions, "complete", replay->ending == IBWAY_RECORDED_END,
        "span_ns", (json_int_t)(replay->now_ns - header->began_ns), "release", release);

    if (replay->recorded)
        json_object_set_new(result, "difference",
                            json_pack("{ssssss}", "event", replay->event, "recorded",
                                      replay->recorded, "replayed", replay->replayed));
    json_dumpf(result, stdout, 0);
    putchar('\n');
}

static void print_verdict(const struct ibway_replay *replay,
                          const struct ibway_recording_header *header)
{
    g_autoptr(GDateTime) began =
        g_date_time_new_from_unix_utc((gint64)MIN(header->unix_time, UINT32_MAX));
    g_autofree char *date = g_date_time_format(began, "%F %T UTC");
    double span_s = seconds_into(header->began_ns, replay->now_ns);

    terminal_print(stdout, "Recorded by ibwayd %s on %s, from %s.\n", header->release, header->host,
                   date);
    if (!replay->recorded) {
        printf("%" G_GUINT64_FORMAT " events and %" G_GUINT64_FORMAT
               " actions in %.3f s replay with no difference%s.\n",
               replay->events, replay->actions, span_s,
               replay->ending == IBWAY_RECORDED_END ? "" : ", up to where the file is cut off");
        return;
    }
    printf("The first difference is at %.6f s, after event %" G_GUINT64_FORMAT ".\n"
           "  event:    %s\n  recorded: %s\n  replayed: %s\n",
           span_s, replay->events, replay->event, replay->recorded, replay->replayed);
    if (!g_str_equal(header->release, ibway_version()))
        printf("This is release %s, which may differ on purpose.\n", ibway_version());
}

static int refuse(const char *path, const char *why)
{
    terminal_print(stderr, "%s:1: %s\n", path, why);
    return STATUS_BAD_INPUT;
}

static int replay_recording(struct ibway_recording *recording, const char *path, FILE *trace_file,
                            bool json)
{
    g_autoptr(GString) line = g_string_new(NULL);
    struct trace trace = {trace_file, recording->header.began_ns, line};
    struct ibway_replay replay = {trace_file ? trace_entry : NULL, &trace};
    bool matches = ibway_replay_run(&replay, recording);

    if (replay.ending == IBWAY_RECORDED_DAMAGED) {
        g_autofree char *why = g_strdup_printf(
            "it is damaged at byte %zu, or from a later release; the %" G_GUINT64_FORMAT
            " events before that replay with no difference",
            replay.offset, replay.events);

        return refuse(path, why);
    }
    (json ? print_json : print_verdict)(&replay, &recording->header);
    ibway_replay_clear(&replay);
    return matches ? STATUS_OK : STATUS_FAILED;
}

static bool is_same_file(const char *one, const char *other)
{
    struct stat a, b;

    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static int replay_with_trace(struct ibway_recording *recording, const char *path,
                             const char *trace_path, bool json)
{
    if (!trace_path || g_str_equal(trace_path, "-"))
        return replay_recording(recording, path, trace_path ? stdout : NULL, json);
    if (is_same_file(path, trace_path))
        return command_misused("--trace would overwrite the recording");

    FILE *trace = fopen(trace_path, "we");
    int status = trace ? replay_recording(recording, path, trace, json) : STATUS_BAD_INPUT;

    if (trace && (ferror(trace) | fclose(trace)) == 0)
        return status;
    terminal_print(stderr, "%s: cannot be written: %s\n", trace_path, g_strerror(errno));
    return MAX(status, STATUS_FAILED);
}

int replay_command(int argc, char **argv)
{
    g_autofree char *trace_path = NULL;
    gboolean json = false;
    const GOptionEntry flags[] = {
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Print the verdict as a JSON object", NULL},
        {"trace", 0, 0, G_OPTION_ARG_FILENAME, &trace_path,
         "Write a line for each event and action; - is the standard output", "FILE"},
        {0},
    };
    struct ibway_recording recording;

    if (!command_parse(&argc, &argv, flags))
        return STATUS_BAD_INPUT;
    if (argc != 2)
        return command_misused("name one recording");
    if (json && g_strcmp0(trace_path, "-") == 0)
        return command_misused("--json and --trace - would share the standard output");
    if (!g_file_test(argv[1], G_FILE_TEST_IS_REGULAR))
        return refuse(argv[1], "cannot be read: there is no such regular file");

    g_autoptr(GError) error = NULL;
    g_autoptr(GMappedFile) file = g_mapped_file_new(argv[1], FALSE, &error);

    if (!file)
        return refuse(argv[1], error->message);

    const char *why = ibway_recording_open(&recording, IBWAY_RECORDING_OF_A_RUN,
                                           (const uint8_t *)g_mapped_file_get_contents(file),
                                           g_mapped_file_get_length(file));
    int status =
        why ? refuse(argv[1], why) : replay_with_trace(&recording, argv[1], trace_path, json);

    ibway_recording_close(&recording);
    return status;
}
