/*
 * Each host's own /run, name and network, without root. The server moves into a user namespace,
 * makes a host's namespaces there when they are first needed, and holds them by their descriptors,
 * so that no process is needed to keep them and none can be left behind.
 */
#include "sim/live/namespaces.h"

#include "sim/commands.h"
#include "sim/live/connections.h"
#include "sim/live/files.h"
#include "sim/live/kernel/kernel.h"
#include "sim/live/kernel/sysfs.h"
#include "sim/live/mounts.h"
#include "sim/live/network.h"
#include "sim/live/system.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* With one IPC namespace, UCX would take the hosts for one and send through shared memory. */
#define HOST_NAMESPACES (CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWIPC)

static const char *const linked_files[] = {LIVE_SOCKET, LIVE_NOTIFY, LIVE_PRELOAD, LIVE_SHELL};

static bool write_setting(pid_t pid, const char *name, const char *text)
{
    g_autofree char *path =
        pid ? g_strdup_printf("/proc/%d/%s", pid, name) : g_strdup_printf("/proc/self/%s", name);
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool written = fd >= 0 && write(fd, text, strlen(text)) >= 0;
    int cause = errno;

    if (fd >= 0)
        close(fd);
    errno = cause;
    return written;
}

/* Maps every id that this process knows to itself. */
static bool map_all_ids(pid_t pid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/self/%s", name), *own = NULL;
    g_autoptr(GString) map = g_string_new(NULL);

    if (!g_file_get_contents(path, &own, NULL, NULL))
        return false;

    g_auto(GStrv) lines = g_strsplit(own, "\n", -1);

    /* Each line has the first id inside, the first outside, and how many. */
    for (char **line = lines; *line; line++) {
        char *words[3];

        if (ibway_split_words(*line, words, G_N_ELEMENTS(words)) == G_N_ELEMENTS(words))
            g_string_append_printf(map, "%s %s %s\n", words[0], words[0], words[2]);
    }
    return write_setting(pid, name, map->str);
}

/* Root keeps every user on its hosts. Only a process outside the namespace may arrange that. */
static bool unshare_keeping_users(bool *mapped)
{
    int go[2], status = 1;

    if (pipe2(go, O_CLOEXEC) < 0)
        return false;

    pid_t helper = fork();

    if (helper == 0) {
        char ignored;

        close(go[1]);
        _exit(!(read(go[0], &ignored, 1) == 0 && map_all_ids(getppid(), "uid_map") &&
                map_all_ids(getppid(), "gid_map")));
    }

    bool unshared = unshare(CLONE_NEWUSER) == 0;
    int cause = errno;

    close(go[0]);
    close(go[1]);
    *mapped = helper > 0 && waitpid(helper, &status, 0) == helper && status == 0;
    errno = cause;
    return unshared;
}

static bool become_root(void)
{
    g_autofree char *user = g_strdup_printf("0 %u 1", geteuid());
    g_autofree char *group = g_strdup_printf("0 %u 1", getegid());
    bool mapped = false;

    if (geteuid() == 0 ? !unshare_keeping_users(&mapped) : unshare(CLONE_NEWUSER) < 0)
        return false;
    return mapped || ((geteuid() == 0 || write_setting(0, "uid_map", user)) &&
                      write_setting(0, "setgroups", "deny") && write_setting(0, "gid_map", group));
}

static void close_namespaces(const int namespaces[LIVE_NAMESPACES], int count)
{
    for (int i = 0; i < count; i++)
        close(namespaces[i]);
}

static bool open_namespaces(int namespaces[LIVE_NAMESPACES], GError **error)
{
    static const char *const paths[] = {[LIVE_NS_USER] = "/proc/self/ns/user",
                                        [LIVE_NS_MOUNT] = "/proc/self/ns/mnt",
                                        [LIVE_NS_NET] = "/proc/self/ns/net",
                                        [LIVE_NS_UTS] = "/proc/self/ns/uts",
                                        [LIVE_NS_IPC] = "/proc/self/ns/ipc"};

    for (int i = 0; i < LIVE_NAMESPACES; i++)
        if ((namespaces[i] = open(paths[i], O_RDONLY | O_CLOEXEC)) < 0) {
            system_fail(error, "cannot open %s", paths[i]);
            close_namespaces(namespaces, i);
            return false;
        }
    return true;
}

void namespaces_begin(struct live *live)
{
    GError **error = &live->no_namespaces;

    if (!become_root() || unshare(HOST_NAMESPACES) < 0)
        system_fail(error, "user namespaces are forbidden here, so nothing can run on a host");
    else if (sysfs_prepare(live->ipoib, error) && open_namespaces(live->namespaces, error))
        network_begin(live, error);
}

static void unlink_files(const struct live_host *host)
{
    for (size_t i = 0; i < G_N_ELEMENTS(linked_files); i++) {
        g_autofree char *name = g_build_filename(host->model->name, "run", linked_files[i], NULL);

        unlinkat(host->live->dir_fd, name, 0);
    }
}

static bool link_files(const struct live_host *host, GError **error)
{
    const struct live *live = host->live;
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);

    unlink_files(host);
    for (size_t i = 0; i < G_N_ELEMENTS(linked_files); i++) {
        const char *file = linked_files[i];
        g_autofree char *name = g_build_filename(host->model->name, "run", file, NULL);
        const char *target = g_str_equal(file, LIVE_PRELOAD) ? live->preload_path
                             : g_str_equal(file, LIVE_SHELL) ? self
                                                             : NULL;

        if (target ? symlinkat(target, live->dir_fd, name)
                   : linkat(live->dir_fd, file, live->dir_fd, name, 0))
            return system_fail(error, "cannot make the link %s/%s", live->dir, name);
    }
    return true;
}

static bool mount_files(const struct live_host *host, GError **error)
{
    const struct live *live = host->live;
    g_autofree char *run = host_path(live, host->model, "run");
    g_autofree char *names = g_build_filename(live->dir, HOSTS_FILE, NULL);
    int dir_fd = open(live->dir, O_PATH | O_CLOEXEC);
    g_autofree char *dir = g_strdup_printf("/proc/self/fd/%d", dir_fd);

    /* Without this, hosts still know each other by address. */
    mounts_bind(names, "/etc/hosts", NULL);

    bool mounted = mounts_bind(run, "/run", error);

    /* A fabric under /run has just been hidden by the host's own. */
    if (mounted && g_str_has_prefix(live->dir, "/run/")) {
        g_mkdir_with_parents(live->dir, 0777);
        mounted = mounts_bind(dir, live->dir, error);
    }
    close(dir_fd);
    return mounted;
}

static bool furnish(struct live_host *host, GError **error)
{
    const char *name = host->model->name;

    if (sethostname(name, MIN(strlen(name), HOST_NAME_MAX)) < 0)
        return system_fail(error, "cannot name the host %s", name);
    return mount_files(host, error) && sysfs_mount(host, error) &&
           open_namespaces(host->namespaces, error);
}

bool namespaces_make(struct live_host *host, GError **error)
{
    const struct live *live = host->live;

    if (host->has_namespaces)
        return true;
    if (live->no_namespaces) {
        g_propagate_error(error, g_error_copy(live->no_namespaces));
        return false;
    }
    if (!files_provide(host->live, host->model, error) || !link_files(host, error))
        return false;
    if (unshare(HOST_NAMESPACES) < 0)
        return system_fail(error, "cannot make namespaces for %s", host->model->name);

    host->has_namespaces = furnish(host, error);
    for (int i = LIVE_NS_MOUNT; i < LIVE_NAMESPACES; i++)
        if (setns(live->namespaces[i], 0) < 0)
            g_error("cannot return from a host's namespaces: %s", g_strerror(errno));
    if (host->has_namespaces && !network_connect(host, error))
        namespaces_free(host);
    return host->has_namespaces;
}

void namespaces_free(struct live_host *host)
{
    if (!host->has_namespaces)
        return;
    unlink_files(host);
    close_namespaces(host->namespaces, LIVE_NAMESPACES);
    host->has_namespaces = false;
}

/* Nothing else is ever sent on this connection, so the socket has room. */
static void send_namespaces(const struct connection *to, const struct live_host *host)
{
    struct live_message reply = {.type = LIVE_REPLY, .size = strlen(host->model->name)};
    g_autoptr(GByteArray) bytes = g_byte_array_new();

    g_byte_array_append(bytes, (const uint8_t *)&reply, sizeof(reply));
    g_byte_array_append(bytes, (const uint8_t *)host->model->name, reply.size);
    if (send_with_descriptors(to->watch.fd, bytes->data, bytes->len, host->namespaces,
                              LIVE_NAMESPACES) < 0)
        shutdown(to->watch.fd, SHUT_RDWR);
}

static void refuse_unknown_host(struct connection *to, const char *name)
{
    const struct fabric *fabric = to->live->fabric;
    struct ibway_nearest nearest = {.word = name};
    g_autofree char *shown = g_strescape(name, NULL);

    for (uint32_t i = 0; i < fabric_host_count(fabric); i++)
        ibway_nearest_offer(&nearest, fabric_host(fabric, i)->name);

    g_autofree char *text =
        g_strdup_printf("the fabric has no host '%s'%s", shown, ibway_nearest_hint(&nearest));

    connection_reply_text(to, STATUS_BAD_INPUT, text);
}

/* By its name, or as @N by its number. */
static struct fabric_host *find_host(const struct fabric *fabric, const char *name)
{
    uint64_t number;

    if (name[0] == '@' && ibway_parse_number(name + 1, UINT32_MAX, &number))
        return fabric_host(fabric, (uint32_t)number - 1);
    return fabric_find_host(fabric, name);
}

void on_enter(struct connection *from, const struct live_message *message, const void *payload)
{
    struct fabric_host *model = find_host(from->live->fabric, payload);
    g_autoptr(GError) error = NULL;

    (void)message;
    if (!model)
        refuse_unknown_host(from, payload);
    else if (namespaces_make(live_host(from->live, model), &error))
        send_namespaces(from, model->driver);
    else
        connection_reply_text(from, STATUS_FAILED, error->message);
}
