/* Queues that programs wait on through a real descriptor: events, completions and MADs. */
#include "sim/live/preload/preload.h"

#include <unistd.h>

int mailbox_open(struct mailbox *box, bool blocking)
{
    int fds[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (blocking ? 0 : SOCK_NONBLOCK), 0, fds))
        return errno;
    box->fd = fds[0];
    box->bell_fd = fds[1];
    TAILQ_INIT(&box->letters);
    return 0;
}

void mailbox_close(struct mailbox *box)
{
    for (struct letter *letter = TAILQ_FIRST(&box->letters), *next; letter; letter = next) {
        next = TAILQ_NEXT(letter, queue);
        free(letter);
    }
    close(box->fd);
    close(box->bell_fd);
}

void mailbox_put(struct mailbox *box, const void *about, const void *bytes, size_t size)
{
    struct letter *letter = allocate(sizeof(*letter) + size);

    letter->about = about;
    letter->size = size;
    if (size > 0)
        memcpy(letter->bytes, bytes, size);
    TAILQ_INSERT_TAIL(&box->letters, letter, queue);
    /* Every letter rings, for edge-triggered pollers. A full socket is readable already. */
    send(box->bell_fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void mailbox_remove(struct mailbox *box, struct letter *letter)
{
    char rings[256];

    TAILQ_REMOVE(&box->letters, letter, queue);
    free(letter);
    if (TAILQ_EMPTY(&box->letters))
        while (recv(box->fd, rings, sizeof(rings), MSG_DONTWAIT) == sizeof(rings))
            continue;
}

void mailbox_forget(struct mailbox *box, const void *about)
{
    for (struct letter *letter = TAILQ_FIRST(&box->letters), *next; letter; letter = next) {
        next = TAILQ_NEXT(letter, queue);
        if (letter->about == about)
            mailbox_remove(box, letter);
    }
}

bool mailbox_wait(const struct mailbox *box)
{
    char ring;

    return recv(box->fd, &ring, 1, MSG_PEEK) == 1;
}
