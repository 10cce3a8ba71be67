/* Takes ibacm's lock, and lays out its sockets and links. */
#include "hw/daemon/run_dir.h"

#include "engine/wire/client.h"
#include "hw/daemon/failure.h"
#include "hw/daemon/sockets.h"
#include "hw/loop/log.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_FILE "ibacm.pid"

struct place {
    const char *name;
    const char *link;
};

static const struct place unix_place = {IBWAY_CLIENT_SOCKET, IBWAY_CLIENT_SOCKET_LINK};
static const struct place tcp_place = {IBWAY_CLIENT_PORT_FILE, IBWAY_CLIENT_PORT_LINK};

struct run_dir {
    char *path;
    int fd;
    int lock_fd;
    const struct place *place;
    bool systemd;
    bool made_place;
    bool made_control;
};

/* Sample files spell out the usual lock, which must still follow --run-dir. */
static bool is_usual_lock(const char *path)
{
    return !*path || g_str_equal(path, "/run/" LOCK_FILE) ||
           g_str_equal(path, "/var/run/" LOCK_FILE);
}

/* The same kind of lock as ibacm's, so that the two keep each other out. */
static bool take_lock(struct run_dir *run_dir, const char *path, GError **error)
{
    struct flock lock = {.l_type = F_WRLCK};
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0640);

    if (fd < 0)
        return fail_errno(error, "cannot open the lock file %s", path);
    if (fcntl(fd, F_SETLK, &lock) == 0) {
        run_dir->lock_fd = fd;
        return (ftruncate(fd, 0) == 0 && dprintf(fd, "%d\n", getpid()) > 0) ||
               fail_errno(error, "cannot write the lock file %s", path);
    }
    if ((errno == EAGAIN || errno == EACCES) && fcntl(fd, F_GETLK, &lock) == 0)
        fail(error, "another ibwayd or ibacm is already running: process %d holds %s", lock.l_pid,
             path);
    else
        fail_errno(error, "cannot lock %s", path);
    close(fd);
    return false;
}

/* A daemon with another lock_file, or systemd on a daemon's behalf, may hold the socket. */
static bool is_vacant(const struct run_dir *run_dir, const char *name, GError **error)
{
    int fd = socket_connect(run_dir->path, name, SOCK_NONBLOCK);

    if (fd < 0 && errno != EAGAIN)
        return true;
    if (fd >= 0)
        close(fd);
    return fail(error, "another ibwayd or ibacm is already running: %s/%s is being served",
                run_dir->path, name);
}

static bool open_folder(struct run_dir *run_dir, GError **error)
{
    if (g_mkdir_with_parents(run_dir->path, 0755) == 0)
        run_dir->fd = open(run_dir->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return run_dir->fd >= 0 || fail_errno(error, "cannot use %s as the run folder", run_dir->path);
}

struct run_dir *run_dir_lock(const struct arguments *arguments, const char *lock_file,
                             GError **error)
{
    const char *folder = arguments->run_dir ? arguments->run_dir : DEFAULT_RUN_DIR;
    struct run_dir *run_dir = g_new(struct run_dir, 1);

    *run_dir = (struct run_dir){.path = g_canonicalize_filename(folder, arguments->start_dir),
                                .fd = -1,
                                .lock_fd = -1,
                                .place = &unix_place,
                                .systemd = arguments->systemd};

    g_autofree char *usual_lock = g_build_filename(run_dir->path, LOCK_FILE, NULL);

    if (open_folder(run_dir, error) &&
        take_lock(run_dir, is_usual_lock(lock_file) ? usual_lock : lock_file, error) &&
        is_vacant(run_dir, CONTROL_SOCKET, error))
        return run_dir;
    run_dir_free(run_dir);
    return NULL;
}

static void clear_place(const struct run_dir *run_dir, const struct place *place)
{
    unlinkat(run_dir->fd, place->link, 0);
    unlinkat(run_dir->fd, place->name, 0);
}

char *run_dir_path(const struct run_dir *run_dir, const char *name)
{
    return g_build_filename(run_dir->path, name, NULL);
}

void run_dir_free(struct run_dir *run_dir)
{
    if (run_dir->made_place && !run_dir->systemd)
        clear_place(run_dir, run_dir->place);
    if (run_dir->made_control)
        unlinkat(run_dir->fd, CONTROL_SOCKET, 0);
    /* The lock file is emptied but stays: removing it would let two daemons lock two files. */
    if (run_dir->lock_fd >= 0) {
        if (ftruncate(run_dir->lock_fd, 0) < 0)
            log_warning("cannot empty the lock file: %s", g_strerror(errno));
        close(run_dir->lock_fd);
    }
    if (run_dir->fd >= 0)
        close(run_dir->fd);
    g_free(run_dir->path);
    g_free(run_dir);
}

static int listen_on_unix(const struct run_dir *run_dir, const char *name, GError **error)
{
    int fd = socket_listen(run_dir->path, name);

    if (fd < 0)
        fail_errno(error, "cannot listen on %s/%s", run_dir->path, name);
    return fd;
}

static bool write_port_file(const struct run_dir *run_dir, int port, GError **error)
{
    g_autofree char *path = g_build_filename(run_dir->path, tcp_place.name, NULL);
    g_autofree char *text = g_strdup_printf("%d\n", port);

    return (g_file_set_contents(path, text, -1, NULL) && chmod(path, 0644) == 0) ||
           fail_errno(error, "cannot write %s", path);
}

static int listen_on_tcp(const struct run_dir *run_dir, const struct ibway_options *options,
                         GError **error)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)options->server_port),
        .sin_addr.s_addr =
            htonl(options->server_mode == IBWAY_SERVER_OPEN ? INADDR_ANY : INADDR_LOOPBACK),
    };
    const int on = 1;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    /* Connections inherit these. Keepalive finds the clients of a host that has died. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) < 0 ||
        bind(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        fail_errno(error, "cannot listen on TCP port %d", options->server_port);
    else if (write_port_file(run_dir, options->server_port, error))
        return fd;
    if (fd >= 0)
        close(fd);
    return -1;
}

int run_dir_listen(struct run_dir *run_dir, const struct ibway_options *options, GError **error)
{
    bool tcp = options->server_mode != IBWAY_SERVER_UNIX;

    if (!is_vacant(run_dir, unix_place.name, error))
        return -1;

    int fd = tcp ? listen_on_tcp(run_dir, options, error)
                 : listen_on_unix(run_dir, unix_place.name, error);

    run_dir->place = tcp ? &tcp_place : &unix_place;
    run_dir->made_place = fd >= 0;
    return fd;
}

int run_dir_listen_for_control(struct run_dir *run_dir, GError **error)
{
    int fd = listen_on_unix(run_dir, CONTROL_SOCKET, error);

    run_dir->made_control = fd >= 0;
    return fd;
}

/* The link is left alone if it is right, since a client that misses it never asks again. */
static bool leads_to(const struct run_dir *run_dir, const struct place *place)
{
    struct stat link, target;

    return fstatat(run_dir->fd, place->link, &link, 0) == 0 &&
           fstatat(run_dir->fd, place->name, &target, 0) == 0 && link.st_ino == target.st_ino;
}

void run_dir_publish(struct run_dir *run_dir, bool to_librdmacm)
{
    const struct place *place = run_dir->place;

    clear_place(run_dir, place == &unix_place ? &tcp_place : &unix_place);
    if (to_librdmacm && leads_to(run_dir, place))
        return;
    unlinkat(run_dir->fd, place->link, 0);
    if (to_librdmacm && symlinkat(place->name, run_dir->fd, place->link) < 0)
        log_warning("librdmacm will not find the daemon: cannot make the link %s/%s: %s",
                    run_dir->path, place->link, g_strerror(errno));
}
