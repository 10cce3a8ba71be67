/* `ibway-sim exec` and `ibway-sim do`: one request each to a running fabric. */
#include "sim/commands.h"
#include "sim/live/live.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_STATEMENT 65536

struct answer {
    int status;
    char *text;
    int namespaces[LIVE_NAMESPACES];
};

static int reach_fabric(const char *dir, GError **error)
{
    int dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int fd = dir_fd < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = socket_address(dir_fd, LIVE_SOCKET);

    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
        return fd;
    if (errno == ENOENT || errno == ECONNREFUSED)
        g_set_error(error, LIVE_ERROR, 0, "no fabric is running in %s; `ibway-sim live` starts one",
                    dir);
    else
        system_fail(error, "cannot reach the fabric in %s", dir);
    return -1;
}

static bool take_answer(int fd, struct answer *answer)
{
    struct live_message reply;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(answer->namespaces))];
    struct msghdr in = {.msg_iov = &(struct iovec){&reply, sizeof(reply)},
                        .msg_iovlen = 1,
                        .msg_control = control,
                        .msg_controllen = sizeof(control)};

    if (recvmsg(fd, &in, MSG_WAITALL | MSG_CMSG_CLOEXEC) != sizeof(reply))
        return false;

    const struct cmsghdr *rights = CMSG_FIRSTHDR(&in);

    memset(answer->namespaces, -1, sizeof(answer->namespaces));
    if (rights && rights->cmsg_len == CMSG_LEN(sizeof(answer->namespaces)))
        memcpy(answer->namespaces, CMSG_DATA(rights), sizeof(answer->namespaces));
    answer->status = reply.error;
    answer->text = g_malloc0((size_t)reply.size + 1);
    return live_read(fd, answer->text, reply.size);
}

/* Unless the status that it returns is 0, it has said why. */
static int ask(const char *dir, enum live_type type, const char *text, struct answer *answer)
{
    struct live_message request = {
        .type = type, .value = LIVE_VERSION, .size = (uint32_t)strlen(text)};
    g_autoptr(GError) error = NULL;

    if (strlen(text) > MAX_STATEMENT)
        return command_misused("the limit on an argument is %d bytes", MAX_STATEMENT);

    int fd = reach_fabric(dir, &error);

    if (fd >= 0 && !(live_write(fd, request, text) && take_answer(fd, answer)))
        g_set_error(&error, LIVE_ERROR, 0, "the fabric in %s stopped before it answered", dir);
    if (error || answer->status != STATUS_OK)
        fprintf(stderr, "%s: %s\n", g_get_prgname(), error ? error->message : answer->text);
    return error ? STATUS_FAILED : answer->status;
}

static int become(const struct answer *host, char **command)
{
    g_autoptr(GError) error = NULL;

    if (enter_host(host->namespaces, host->text, &error)) {
        execvp(command[0], command);
        system_fail(&error, "cannot run %s", command[0]);
    }
    fprintf(stderr, "ibway-sim exec: %s\n", error->message);
    return STATUS_FAILED;
}

#define DIR_FLAG(variable) \
    { \
        "dir", 0, 0, G_OPTION_ARG_FILENAME, &(variable), "The folder of a running fabric", "DIR" \
    }

int exec_command(int argc, char **argv)
{
    g_autofree char *dir = NULL;
    const GOptionEntry flags[] = {DIR_FLAG(dir), {NULL}};
    struct answer answer = {0};

    if (!command_parse(&argc, &argv, flags))
        return STATUS_BAD_INPUT;

    int first = argc > 2 && strcmp(argv[2], "--") == 0 ? 3 : 2;

    if (argc <= first || !dir)
        return command_misused(dir ? "name a host, then -- and a command" : "--dir is missing");

    int status = ask(dir, LIVE_ENTER, argv[1], &answer);

    argv[argc] = NULL;
    if (status == STATUS_OK)
        status = become(&answer, argv + first);
    g_free(answer.text);
    return status;
}

int do_command(int argc, char **argv)
{
    g_autofree char *dir = NULL;
    const GOptionEntry flags[] = {DIR_FLAG(dir), {NULL}};
    struct answer answer = {0};

    if (!command_parse(&argc, &argv, flags))
        return STATUS_BAD_INPUT;
    if (argc < 2 || !dir)
        return command_misused(dir ? "give a statement" : "--dir is missing");
    argv[argc] = NULL;

    /* A statement reads the same without its quotes. */
    g_autofree char *statement = g_strjoinv(" ", argv + 1);
    int status = ask(dir, LIVE_DO, statement, &answer);

    if (status == STATUS_OK && answer.text)
        fputs(answer.text, stdout);
    g_free(answer.text);
    return status;
}
