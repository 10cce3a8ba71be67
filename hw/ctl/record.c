/* The record command. */
#include "hw/ctl/commands.h"
#include "hw/ctl/table.h"
#include "hw/daemon/failure.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_MAX_MIB 256
#define POLL_US 10000

/* A recording shows who asked for which host, so a file that was there must become ours alone. */
static bool make_private(int fd, const char *path, GError **error)
{
    struct stat file;

    if (fstat(fd, &file) < 0)
        return fail_errno(error, "cannot write to %s", path);
    if (!S_ISREG(file.st_mode))
        return true;
    if (file.st_uid != geteuid())
        return fail(error, "%s belongs to another user, who could read the recording", path);
    return fchmod(fd, 0600) == 0 || fail_errno(error, "cannot make %s private", path);
}

/* The file is opened here, because the daemon's unit may write hardly anywhere. */
static json_t *start(struct invocation *invocation, const char *path, GError **error)
{
    const int flags = O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    uint64_t max_mib = invocation->max_mib ? invocation->max_mib : DEFAULT_MAX_MIB;
    int fd = open(path, flags | O_CREAT | O_EXCL, 0600);
    bool created = fd >= 0;

    if (!created && errno == EEXIST)
        fd = open(path, flags | O_CREAT, 0600);
    if (fd < 0) {
        fail_errno(error, "cannot write to %s", path);
        return NULL;
    }
    if (!created && !make_private(fd, path, error)) {
        close(fd);
        return NULL;
    }
    invocation->channel.descriptor = &fd;

    json_t *reply = channel_ask(
        &invocation->channel,
        json_pack("{sssI}", "command", "record", "max_size", (json_int_t)max_mib << 20), error);

    invocation->channel.descriptor = NULL;
    close(fd);
    if (!reply && created && !invocation->channel.timed_out)
        unlink(path);
    if (reply && !invocation->json)
        printf("Recording, up to %" G_GUINT64_FORMAT " MiB. 'ibwayctl record stop' ends it.\n",
               max_mib);
    return reply;
}

static bool is_in_state(const json_t *recording, const char *state)
{
    return g_str_equal(text_at(recording, "state"), state);
}

static json_t *ask_to_stop(struct invocation *invocation, GError **error)
{
    return channel_ask(&invocation->channel, json_pack("{sssb}", "command", "record", "stop", true),
                       error);
}

static json_t *stop(struct invocation *invocation, GError **error)
{
    json_t *reply = ask_to_stop(invocation, error);
    bool was_running = is_in_state(reply, "stopping");

    while (is_in_state(reply, "stopping")) {
        json_decref(reply);
        g_usleep(POLL_US);
        reply = ask_to_stop(invocation, error);
    }
    if (is_in_state(reply, "none") || (is_in_state(reply, "stopped") && !was_running))
        fail(error, "no recording is running");
    else if (is_in_state(reply, "failed"))
        fail(error, "the recording ended after %lld bytes: %s", number_at(reply, "bytes"),
             text_at(reply, "failure"));
    else if (reply && !invocation->json)
        printf("Recorded %lld bytes%s. 'ibway-sim replay' reads them.\n", number_at(reply, "bytes"),
               is_in_state(reply, "full") ? ", and ended early at the size cap" : "");
    return reply;
}

bool command_record(struct invocation *invocation, GError **error)
{
    const char *action = invocation->words[0], *path = invocation->words[1];
    bool starts = g_str_equal(action, "start") && path;

    if (!starts && (!g_str_equal(action, "stop") || path || invocation->max_mib))
        return fail_input(error,
                          "usage: ibwayctl record start PATH [--max-size MIB] | record stop");

    json_auto_t *reply = starts ? start(invocation, path, error) : stop(invocation, error);

    if (reply && invocation->json)
        print_json(reply);
    return !*error;
}
