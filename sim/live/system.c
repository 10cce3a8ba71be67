/* What `live`, `exec` and `do` share: finding their files, and moving a process onto a host. */
#include "sim/live/system.h"

#include "sim/commands.h"
#include "sim/terminal.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

bool system_fail(GError **error, const char *format, ...)
{
    int cause = errno;
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *what = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_set_error(error, LIVE_ERROR, cause, "%s: %s", what, g_strerror(cause));
    return false;
}

struct sockaddr_un socket_address(int dir_fd, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", dir_fd, name);
    return address;
}

ssize_t send_with_descriptors(int socket, const void *bytes, size_t size, const int *fds,
                              size_t count)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(LIVE_NAMESPACES * sizeof(int))] = {0};
    struct cmsghdr *rights = (struct cmsghdr *)control;
    struct msghdr out = {.msg_iov = &(struct iovec){(void *)bytes, size},
                         .msg_iovlen = 1,
                         .msg_control = control,
                         .msg_controllen = count ? CMSG_SPACE(count * sizeof(int)) : 0};

    g_assert(count <= LIVE_NAMESPACES);
    *rights = (struct cmsghdr){.cmsg_len = CMSG_LEN(count * sizeof(int)),
                               .cmsg_level = SOL_SOCKET,
                               .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), fds, count * sizeof(int));
    return sendmsg(socket, &out, MSG_NOSIGNAL);
}

char *find_companion(enum companion which, GError **error)
{
    /* From this program's folder in a build, and from the prefix once installed. */
    static const struct {
        const char *built, *installed;
    } places[] = {
        [COMPANION_DAEMON] = {"../hw/ibwayd", SBINDIR "/ibwayd"},
        [COMPANION_CONTROL] = {"../hw/ibwayctl", BINDIR "/ibwayctl"},
        [COMPANION_PRELOAD] = {"live/libibway-live.so", LIBDIR "/ibway/libibway-live.so"},
    };
    g_autofree char *self = g_file_read_link("/proc/self/exe", error);

    if (!self)
        return NULL;

    g_autofree char *folder = g_path_get_dirname(self);
    g_autofree char *built = g_canonicalize_filename(places[which].built, folder);

    if (access(built, F_OK) == 0)
        return g_steal_pointer(&built);

    /* The tree may have been moved, or unpacked from a package, so the prefix is a last resort. */
    g_autofree char *prefix = g_str_has_suffix(folder, "/" BINDIR)
                                  ? g_strndup(folder, strlen(folder) - strlen(BINDIR))
                                  : g_strdup(PREFIX);
    g_autofree char *installed = g_canonicalize_filename(places[which].installed, prefix);

    if (access(installed, F_OK) == 0)
        return g_steal_pointer(&installed);
    system_fail(error, "cannot find %s, or %s", installed, built);
    return NULL;
}

/* Puts `item` at the front of a list of them, unless it is there. */
static void prepend(const char *variable, const char *item)
{
    const char *before = g_getenv(variable);
    g_autofree char *after = g_strjoin(":", item, before && *before ? before : NULL, NULL);

    if (!before || !strstr(before, item))
        g_setenv(variable, after, TRUE);
}

static bool is_own_user_namespace(int fd)
{
    struct stat given, own;

    return fstat(fd, &given) == 0 && stat("/proc/self/ns/user", &own) == 0 &&
           given.st_dev == own.st_dev && given.st_ino == own.st_ino;
}

/*
 * MPI's launchers reach other hosts by our shell. Every host has all of this machine's cores, so
 * ranks must share them and not each take the first. Open MPI would use UCX only on adapters that
 * it knows, and TCP here. Settings that the user has made stand.
 */
static void set_launcher_defaults(void)
{
    static const char *const defaults[][2] = {
        {"OMPI_MCA_plm_rsh_agent", "/run/" LIVE_SHELL},
        {"OMPI_MCA_hwloc_base_binding_policy", "none"},
        {"OMPI_MCA_mpi_yield_when_idle", "1"},
        {"OMPI_MCA_pml", "^cm"},
        {"OMPI_MCA_osc", "^pt2pt"},
        {"OMPI_MCA_opal_common_ucx_devices", "any"},
        {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
        {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(defaults); i++)
        g_setenv(defaults[i][0], defaults[i][1], FALSE);
}

bool enter_host(const int namespaces[LIVE_NAMESPACES], const char *name, GError **error)
{
    g_autofree char *folder = g_get_current_dir();
    int folder_fd = open(".", O_PATH | O_CLOEXEC);
    int first = is_own_user_namespace(namespaces[LIVE_NS_USER]) ? LIVE_NS_MOUNT : LIVE_NS_USER;

    for (int i = first; i < LIVE_NAMESPACES; i++)
        if (setns(namespaces[i], 0) < 0)
            return system_fail(error, "user namespaces are forbidden here: cannot enter %s's",
                               name);

    /* A new mount namespace starts at its root. The old folder may have no path in it. */
    if (chdir(folder) < 0 && fchdir(folder_fd) < 0)
        terminal_print(stderr, "ibway-sim: cannot stay in %s, so starting in /\n", folder);

    g_setenv(LIVE_HOST_VARIABLE, name, TRUE);
    if (g_getenv("HOSTNAME"))
        g_setenv("HOSTNAME", name, TRUE);
    set_launcher_defaults();
    prepend("LD_PRELOAD", "/run/" LIVE_PRELOAD);
    /* GCC's sanitizer refuses to run behind a preloaded library, though ours hides nothing of it.
     */
    prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
    return true;
}
