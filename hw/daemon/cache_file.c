/* Writes and reads the saved cache. */
#include "hw/daemon/cache_file.h"

#include "engine/driver/saved_cache.h"
#include "hw/daemon/run_dir.h"
#include "hw/loop/log.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define CACHE_FILE "ibway-cache"
#define CHECKSUM_SIZE 32

struct ibway_recording_header header_for_now(struct daemon *daemon)
{
    struct ibway_recording_header header = {
        .unix_time = (uint64_t)(g_get_real_time() / G_USEC_PER_SEC),
        .began_ns = loop_refresh_now(daemon->loop),
        .options = daemon->settings.options.resolver,
    };
    g_autofree char *boot_id = NULL;

    g_strlcpy(header.release, ibway_version(), sizeof header.release);
    gethostname(header.host, sizeof header.host - 1);
    if (g_file_get_contents("/proc/sys/kernel/random/boot_id", &boot_id, NULL, NULL))
        g_strlcpy(header.boot_id, g_strchomp(boot_id), sizeof header.boot_id);
    return header;
}

/* A peer confirms only its LID, so one wrong bit in an SL would be served. */
static void checksum(const uint8_t *bytes, size_t size, uint8_t sum[CHECKSUM_SIZE])
{
    g_autoptr(GChecksum) state = g_checksum_new(G_CHECKSUM_SHA256);
    gsize room = CHECKSUM_SIZE;

    g_checksum_update(state, bytes, (gssize)size);
    g_checksum_get_digest(state, sum, &room);
}

void cache_file_save(struct daemon *daemon)
{
    struct ibway_recording_header header = header_for_now(daemon);
    g_autoptr(GByteArray) bytes = ibway_cache_save(daemon->driver.resolver, &header);
    g_autofree char *path = run_dir_path(daemon->run_dir, CACHE_FILE);
    g_autoptr(GError) error = NULL;
    uint8_t sum[CHECKSUM_SIZE];

    if (!bytes)
        return;
    checksum(bytes->data, bytes->len, sum);
    g_byte_array_append(bytes, sum, sizeof sum);
    /* It is of no use after a reboot, so a stop need not wait for the disk. */
    if (!g_file_set_contents_full(
            path, (const char *)bytes->data, bytes->len,
            G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING, 0600, &error))
        log_warning("cannot save the cache: %s", error->message);
}

/* Returns NULL, or why the file is of no use. */
static const char *restore_from(struct daemon *daemon, int fd, struct ibway_restored *restored)
{
    struct stat file;

    if (fstat(fd, &file) < 0 || !S_ISREG(file.st_mode) || file.st_uid != geteuid() ||
        file.st_mode & (S_IWGRP | S_IWOTH))
        return "it is not a file that only the daemon's user could have written";

    g_autoptr(GMappedFile) mapped = g_mapped_file_new_from_fd(fd, FALSE, NULL);
    struct ibway_recording_header now = header_for_now(daemon);
    uint8_t sum[CHECKSUM_SIZE];

    if (!mapped || g_mapped_file_get_length(mapped) < sizeof sum)
        return "it is damaged";

    const uint8_t *bytes = (const uint8_t *)g_mapped_file_get_contents(mapped);
    size_t size = g_mapped_file_get_length(mapped) - sizeof sum;

    checksum(bytes, size, sum);
    if (memcmp(sum, bytes + size, sizeof sum) != 0)
        return "it is damaged";
    return ibway_cache_restore(&daemon->driver.engine, &now, bytes, size, restored);
}

void cache_file_restore(struct daemon *daemon)
{
    g_autofree char *path = run_dir_path(daemon->run_dir, CACHE_FILE);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct ibway_restored restored = {0};

    if (fd < 0)
        return;
    unlink(path);

    const char *why = restore_from(daemon, fd, &restored);

    close(fd);
    if (why)
        log_warning("ignoring the saved cache in %s: %s", path, why);
    if (restored.changed_ports)
        log_warning("ignoring the saved cache of %zu ports: each is another port, or is down, or "
                    "has a new LID, SM, speed or partition",
                    restored.changed_ports);
    if (restored.ports)
        log_notice("restored %zu peers and %zu paths; each is confirmed before it is used",
                   restored.peers, restored.paths);
}
