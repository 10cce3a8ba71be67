/* Two buffers: the resolver's driver fills one while a worker writes the other. */
#include "hw/daemon/recorder.h"

#include "hw/daemon/cache_file.h"
#include "hw/loop/log.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#define FLUSH_INTERVAL_NS (50 * IBWAY_MS)
#define MAX_UNWRITTEN ((size_t)64 << 20)
#define PIPE_PATIENCE_MS 1000

enum state { NONE, RECORDING, STOPPED, FULL, FAILED };

struct recorder {
    struct daemon *daemon;
    enum state state;
    const char *failure;
    int fd; /* -1 once all is written */
    uint64_t max_size;
    uint64_t handed_over; /* to the worker, in bytes */
    struct ibway_recorder filling;
    struct loop_timer flush;

    struct job job; /* while `busy`, it has the rest */
    bool busy;
    bool has_old_content; /* which is cut off before the first write */
    bool closed;
    GByteArray *writing;
    size_t written;
    int error;
};

static const int fatal_signals[] = {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
static struct sigaction usual_actions[G_N_ELEMENTS(fatal_signals)];
static const struct recorder *running;

static void restore_signals(void)
{
    for (size_t i = 0; running && i < G_N_ELEMENTS(fatal_signals); i++)
        sigaction(fatal_signals[i], &usual_actions[i], NULL);
    running = NULL;
}

/* The event that crashed the daemon is the one that a recording is for, and it is still in memory.
 */
static void on_crash(int number)
{
    const struct recorder *recorder = running;
    const GByteArray *writing = recorder->writing, *filling = recorder->filling.bytes;
    off_t at = (off_t)recorder->handed_over;

    restore_signals();
    if (pwrite(recorder->fd, writing->data, writing->len, at - writing->len) >= 0)
        (void)!pwrite(recorder->fd, filling->data,
                      MIN(filling->len, recorder->max_size - recorder->handed_over), at);
    raise(number);
}

static void catch_crashes(const struct recorder *recorder)
{
    running = recorder;
    for (size_t i = 0; i < G_N_ELEMENTS(fatal_signals); i++)
        sigaction(fatal_signals[i], &(struct sigaction){.sa_handler = on_crash}, &usual_actions[i]);
}

static void write_out(struct job *job)
{
    struct recorder *recorder = IBWAY_OWNER(job, struct recorder, job);
    const GByteArray *bytes = recorder->writing;
    struct pollfd writable = {.fd = recorder->fd, .events = POLLOUT};

    if (recorder->has_old_content && ftruncate(recorder->fd, 0) < 0)
        recorder->error = errno;
    recorder->has_old_content = false;
    while (!recorder->error && recorder->written < bytes->len) {
        ssize_t size =
            write(recorder->fd, bytes->data + recorder->written, bytes->len - recorder->written);

        if (size > 0)
            recorder->written += (size_t)size;
        else if (size == 0 || errno != EAGAIN)
            recorder->error = size == 0 ? ENOSPC : errno;
        else if (poll(&writable, 1, PIPE_PATIENCE_MS) == 0)
            recorder->error = ETIMEDOUT;
    }
}

static void end(struct recorder *recorder, enum state state, const char *failure)
{
    restore_signals();
    recorder->daemon->driver.engine.recorder = NULL;
    recorder->state = state;
    recorder->failure = failure;
    if (state == STOPPED)
        ibway_record_end(&recorder->filling);
    if (state == FULL)
        log_warning("the recording has ended at its size cap");
    if (state == FAILED) {
        log_warning("the recording has ended: %s", failure);
        g_byte_array_set_size(recorder->filling.bytes, 0);
    }
}

static void swap_buffers(struct recorder *recorder)
{
    GByteArray *full = recorder->filling.bytes;
    uint64_t room = recorder->max_size - recorder->handed_over;

    if (full->len > room) {
        end(recorder, FULL, NULL);
        g_byte_array_set_size(full, (unsigned)room);
    }
    recorder->filling.bytes = g_byte_array_set_size(recorder->writing, 0);
    recorder->writing = full;
    recorder->written = 0;
    recorder->handed_over += full->len;
}

/* On NFS this waits until everything has reached the server. */
static void close_file(struct job *job)
{
    struct recorder *recorder = IBWAY_OWNER(job, struct recorder, job);

    if (!recorder->closed && close(recorder->fd) < 0)
        recorder->error = errno;
    recorder->closed = true;
}

static void on_closed(struct job *job)
{
    struct recorder *recorder = IBWAY_OWNER(job, struct recorder, job);

    /* Workers that are stopping leave their jobs undone. */
    close_file(job);
    if (recorder->error && recorder->state != FAILED)
        end(recorder, FAILED, g_strerror(recorder->error));
    recorder->busy = false;
    recorder->fd = -1;
    g_clear_pointer(&recorder->filling.bytes, g_byte_array_unref);
    g_clear_pointer(&recorder->writing, g_byte_array_unref);
}

static void on_flush(struct loop_timer *timer)
{
    struct recorder *recorder = IBWAY_OWNER(timer, struct recorder, flush);
    struct loop *loop = recorder->daemon->loop;

    if (recorder->busy && recorder->filling.bytes->len > MAX_UNWRITTEN)
        end(recorder, FAILED, "the disk is too slow");
    if (!recorder->busy && recorder->filling.bytes->len) {
        swap_buffers(recorder);
        recorder->busy = true;
        workers_run(&recorder->daemon->workers, &recorder->job);
    }
    if (recorder->busy || recorder->state == RECORDING) {
        loop_timer_set(loop, timer, loop_now(loop) + FLUSH_INTERVAL_NS);
        return;
    }
    loop_timer_set(loop, timer, IBWAY_NEVER);
    recorder->busy = true;
    recorder->job = (struct job){close_file, on_closed};
    workers_run(&recorder->daemon->workers, &recorder->job);
}

static void on_written(struct job *job)
{
    struct recorder *recorder = IBWAY_OWNER(job, struct recorder, job);

    recorder->busy = false;
    if (recorder->error) {
        recorder->handed_over -= recorder->writing->len - recorder->written;
        end(recorder, FAILED, g_strerror(recorder->error));
    }
}

struct recorder *recorder_new(struct daemon *daemon)
{
    struct recorder *recorder = g_new(struct recorder, 1);

    *recorder = (struct recorder){.daemon = daemon, .fd = -1};
    return recorder;
}

const char *recorder_start(struct recorder *recorder, int fd, uint64_t max_size)
{
    struct daemon *daemon = recorder->daemon;
    struct ibway_recording_header header = header_for_now(daemon);
    struct stat file;

    if (recorder->fd >= 0) {
        close(fd);
        return "a recording is running already; 'ibwayctl record stop' ends it";
    }
    *recorder = (struct recorder){.daemon = daemon,
                                  .state = RECORDING,
                                  .fd = fd,
                                  .max_size = max_size,
                                  .filling.bytes = g_byte_array_new(),
                                  .flush.fire = on_flush,
                                  .job = {write_out, on_written},
                                  .has_old_content = fstat(fd, &file) == 0 && file.st_size > 0,
                                  .writing = g_byte_array_new()};
    catch_crashes(recorder);
    driver_record(&daemon->driver, &recorder->filling, &header);
    on_flush(&recorder->flush);
    return NULL;
}

void recorder_stop(struct recorder *recorder)
{
    if (recorder->state != RECORDING)
        return;
    end(recorder, STOPPED, NULL);
    on_flush(&recorder->flush);
}

void recorder_free(struct recorder *recorder)
{
    if (recorder->state == RECORDING)
        end(recorder, STOPPED, NULL);
    if (recorder->fd >= 0) {
        write_out(&recorder->job);
        swap_buffers(recorder);
        write_out(&recorder->job);
        on_closed(&recorder->job);
    }
    loop_timer_set(recorder->daemon->loop, &recorder->flush, IBWAY_NEVER);
    g_free(recorder);
}

json_t *recorder_describe(const struct recorder *recorder)
{
    static const char *const states[] = {"none", "recording", "stopped", "full", "failed"};
    bool stopping = recorder->state != RECORDING && recorder->fd >= 0;

    return json_pack("{sssIss*}", "state", stopping ? "stopping" : states[recorder->state], "bytes",
                     (json_int_t)recorder->handed_over, "failure", recorder->failure);
}
