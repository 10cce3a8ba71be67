/* Binds and connects unix sockets, however long their folder's path is. */
#include "hw/daemon/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static void close_keeping_errno(int fd)
{
    int cause = errno;

    if (fd >= 0)
        close(fd);
    errno = cause;
}

static bool bind_for_all(int fd, const struct sockaddr_un *address)
{
    mode_t mask = umask(0111);

    unlink(address->sun_path);

    int result = bind(fd, (const struct sockaddr *)address, sizeof *address);

    umask(mask);
    return result == 0 && listen(fd, SOMAXCONN) == 0;
}

static bool connect_to(int fd, const struct sockaddr_un *address)
{
    return connect(fd, (const struct sockaddr *)address, sizeof *address) == 0;
}

static int open_socket(const char *folder, const char *name, int flags,
                       bool (*attach)(int fd, const struct sockaddr_un *address))
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const int room = sizeof address.sun_path;
    int folder_fd = -1;

    if (snprintf(address.sun_path, room, "%s/%s", folder, name) >= room) {
        folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (folder_fd < 0)
            return -1;
        snprintf(address.sun_path, room, "/proc/self/fd/%d/%s", folder_fd, name);
    }

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);

    if (fd >= 0 && !attach(fd, &address)) {
        close_keeping_errno(fd);
        fd = -1;
    }
    close_keeping_errno(folder_fd);
    return fd;
}

int socket_connect(const char *folder, const char *name, int flags)
{
    return open_socket(folder, name, flags, connect_to);
}

int socket_listen(const char *folder, const char *name)
{
    return open_socket(folder, name, SOCK_NONBLOCK, bind_for_all);
}
