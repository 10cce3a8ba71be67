/* The least that any daemon could do for a request: one epoll loop that echoes what it reads. */
#include <err.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static void watch(int epoll_fd, int fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};

    if (fd < 0 || epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0)
        err(1, "cannot take a connection");
}

static void echo(int fd)
{
    char bytes[1024];
    ssize_t size = recv(fd, bytes, sizeof(bytes), 0);

    if (size <= 0 || send(fd, bytes, (size_t)size, MSG_NOSIGNAL) != size)
        close(fd);
}

int main(int argc, char **argv)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int epoll_fd = epoll_create1(0), listener = socket(AF_UNIX, SOCK_STREAM, 0);

    if (argc != 2)
        errx(2, "usage: bench-floor SOCKET");
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", argv[1]);
    if (bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(listener, SOMAXCONN) < 0)
        err(1, "cannot listen on %s", argv[1]);
    watch(epoll_fd, listener);

    for (;;) {
        struct epoll_event events[256];
        int count = epoll_wait(epoll_fd, events, 256, -1);

        for (int i = 0; i < count; i++)
            if (events[i].data.fd == listener)
                watch(epoll_fd, accept(listener, NULL, NULL));
            else
                echo(events[i].data.fd);
    }
}
